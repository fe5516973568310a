dnl Finds dygraphs and its licence, which HTML pages embed. Without them there is no HTML.
AC_DEFUN([GPUMEM_CHECK_HTML], [
  AC_ARG_WITH([dygraphs],
    [AS_HELP_STRING([--with-dygraphs=PATH],
      [dygraph.min.js or its folder, with LICENSE.txt beside it or one folder up; "no" builds
       without HTML reports @<:@default: the system's@:>@])], [], [with_dygraphs=check])
  AC_MSG_CHECKING([for dygraphs])
  AS_CASE([$with_dygraphs],
    [yes|check], [DYGRAPHS_SCRIPT=/usr/share/javascript/dygraphs],
    [no], [DYGRAPHS_SCRIPT=],
    [/*], [DYGRAPHS_SCRIPT=$with_dygraphs],
    [DYGRAPHS_SCRIPT=`pwd`/$with_dygraphs])
  AS_IF([test -d "$DYGRAPHS_SCRIPT"], [DYGRAPHS_SCRIPT=$DYGRAPHS_SCRIPT/dygraph.min.js])
  gpumem_folder=`AS_DIRNAME(["$DYGRAPHS_SCRIPT"])`
  DYGRAPHS_LICENCE=
  dnl The last is where Debian's package keeps it, wherever that was unpacked.
  for gpumem_file in LICENSE.txt ../LICENSE.txt ../../doc/libjs-dygraphs/copyright; do
    AS_IF([test -f "$gpumem_folder/$gpumem_file"],
          [DYGRAPHS_LICENCE=$gpumem_folder/$gpumem_file; break])
  done
  AS_IF([test -f "$DYGRAPHS_SCRIPT" && test -n "$DYGRAPHS_LICENCE"],
    [have_dygraphs=yes; AC_MSG_RESULT([$DYGRAPHS_SCRIPT])],
    [have_dygraphs=no; AC_MSG_RESULT([no])
     AS_CASE([$with_dygraphs],
       [no], [AC_MSG_NOTICE([building without HTML reports])],
       [check], [AC_MSG_WARN([building without HTML reports; on Debian: apt-get install libjs-dygraphs, or give --with-dygraphs=PATH])],
       [AC_MSG_ERROR([found no '$DYGRAPHS_SCRIPT' with a LICENSE.txt beside it or one folder up; on Debian: apt-get install libjs-dygraphs])])])
  AC_SUBST([DYGRAPHS_SCRIPT])
  AC_SUBST([DYGRAPHS_LICENCE])
  AM_CONDITIONAL([HAVE_DYGRAPHS], [test "$have_dygraphs" = yes])
  AS_IF([test "$have_dygraphs" = yes],
        [AC_DEFINE([HAVE_DYGRAPHS], [1], [Define if HTML pages can be written.])])
])
