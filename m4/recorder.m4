dnl GPUMEM_TRY_TOOLKIT(FOLDER): sets CUPTI_CPPFLAGS, CUPTI_FOLDER and CUPTI_SONAME if a usable CUPTI
dnl is there, in any of the layouts of NVIDIA's installer, conda and Debian.
AC_DEFUN([GPUMEM_TRY_TOOLKIT], [
  CUPTI_CPPFLAGS=
  for gpumem_folder in "$1"/extras/CUPTI/include "$1"/targets/*/include "$1"/include; do
    AS_IF([test -d "$gpumem_folder" && test "$gpumem_folder" != /usr/include],
          [CUPTI_CPPFLAGS="$CUPTI_CPPFLAGS -isystem $gpumem_folder"])
  done
  for gpumem_library in "$1"/extras/CUPTI/lib64/libcupti.so.* "$1"/lib64/libcupti.so.* \
                        "$1"/lib/libcupti.so.* "$1"/lib/*-linux-gnu/libcupti.so.*; do
    AS_IF([test -f "$gpumem_library"], [
      gpumem_saved_CPPFLAGS=$CPPFLAGS
      CPPFLAGS="$CPPFLAGS $CUPTI_CPPFLAGS"
      AC_COMPILE_IFELSE([AC_LANG_PROGRAM([[#include <cupti.h>]],
                                         [[return sizeof(CUpti_ActivityMemory3) == 0;]])],
        [CUPTI_FOLDER=`AS_DIRNAME(["$gpumem_library"])`
         CUPTI_SONAME=`AS_BASENAME(["$gpumem_library"])`])
      CPPFLAGS=$gpumem_saved_CPPFLAGS
      break])
  done
])

dnl Only the CUPTI dumps of 'record' need the CUDA toolkit.
AC_DEFUN([GPUMEM_CHECK_RECORDER], [
  AC_ARG_WITH([cuda],
    [AS_HELP_STRING([--with-cuda=DIR], [the CUDA toolkit (11.6 or later), for the CUPTI dumps of
                     'record' @<:@default: look for one@:>@])], [], [with_cuda=auto])
  AC_MSG_CHECKING([for CUPTI])
  CUPTI_SONAME=
  AS_CASE([$with_cuda],
    [no], [],
    [auto | yes], [
      gpumem_nvcc=`command -v nvcc`
      for gpumem_toolkit in "$CUDA_HOME" "$CUDA_PATH" "${gpumem_nvcc%/bin/nvcc}" /usr/local/cuda \
                            /opt/cuda /usr; do
        AS_IF([test -n "$gpumem_toolkit" && test -z "$CUPTI_SONAME"],
              [GPUMEM_TRY_TOOLKIT([$gpumem_toolkit])])
      done],
    [GPUMEM_TRY_TOOLKIT([$with_cuda])])
  AS_IF([test -n "$CUPTI_SONAME"], [
    AC_MSG_RESULT([$CUPTI_FOLDER/$CUPTI_SONAME])
    AC_DEFINE_UNQUOTED([CUPTI_FOLDER], ["$CUPTI_FOLDER"], [Where configure found CUPTI.])
    AC_DEFINE_UNQUOTED([CUPTI_SONAME], ["$CUPTI_SONAME"], [The name of that library.])
  ], [
    AC_MSG_RESULT([no])
    AS_CASE([$with_cuda], [no], [],
      [auto], [AC_MSG_NOTICE([without the CUDA toolkit, 'record' makes no CUPTI dumps; --with-cuda=DIR names one])],
      [AC_MSG_ERROR([no CUDA toolkit of 11.6 or later with CUPTI was found; give --with-cuda the folder that holds its 'include'])])
  ])
  AC_SUBST([CUPTI_CPPFLAGS])
  AM_CONDITIONAL([HAVE_CUPTI], [test -n "$CUPTI_SONAME"])
])
