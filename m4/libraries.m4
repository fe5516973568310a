dnl GPUMEM_NEED(MODULE, DEBIAN-PACKAGE): notes a library, or the package that would provide it.
AC_DEFUN([GPUMEM_NEED], [
  AC_MSG_CHECKING([for $1])
  PKG_CHECK_EXISTS([$1], [AC_MSG_RESULT([yes]); gpumem_modules="$gpumem_modules $1"],
                   [AC_MSG_RESULT([no]); gpumem_missing="$gpumem_missing $2"])
])

dnl Names everything that is missing at once.
AC_DEFUN([GPUMEM_CHECK_LIBRARIES], [
  PKG_PROG_PKG_CONFIG
  AS_IF([test -z "$PKG_CONFIG"], [AC_MSG_ERROR([pkg-config is missing; on Debian: apt-get install pkg-config])])
  gpumem_modules= gpumem_missing=
  GPUMEM_NEED([libzstd], [libzstd-dev])
  GPUMEM_NEED([zlib], [zlib1g-dev])
  GPUMEM_NEED([libcjson], [libcjson-dev])
  GPUMEM_NEED([sqlite3 >= 3.31], [libsqlite3-dev])
  GPUMEM_NEED([expat], [libexpat1-dev])
  dnl Debian's xlsxwriter.pc gives a wrong version, so the header is asked below.
  GPUMEM_NEED([xlsxwriter], [libxlsxwriter-dev])
  AS_IF([test -n "$gpumem_missing"],
        [AC_MSG_ERROR([libraries are missing; on Debian: apt-get install$gpumem_missing])])
  PKG_CHECK_MODULES([DEPS], [$gpumem_modules])

  gpumem_saved_CPPFLAGS=$CPPFLAGS
  CPPFLAGS="$CPPFLAGS $DEPS_CFLAGS"
  AC_COMPILE_IFELSE([AC_LANG_PROGRAM([[#include <xlsxwriter.h>
                                       #if LXW_VERSION_ID < 114
                                       #error too old
                                       #endif]])], [],
    [AC_MSG_ERROR([libxlsxwriter 1.1.4 or later is needed; on Debian 12 or later: apt-get install libxlsxwriter-dev])])
  CPPFLAGS=$gpumem_saved_CPPFLAGS

  PKG_CHECK_MODULES([CMOCKA], [cmocka], [have_cmocka=yes], [have_cmocka=no
    AC_MSG_WARN([cmocka is missing, so 'make check' cannot run; on Debian: apt-get install libcmocka-dev])])
  AM_CONDITIONAL([HAVE_CMOCKA], [test "$have_cmocka" = yes])
])
