# One flat build. Each folder lists its own sources and tests in a Makemodule.am.
ACLOCAL_AMFLAGS = -I m4
AM_CPPFLAGS = -include config.h -I$(top_srcdir)/src -I$(top_builddir)/src $(DEPS_CFLAGS) \
	-I$(top_srcdir)/tests/support $(CMOCKA_CFLAGS)
AM_CFLAGS = -std=c11 -pthread $(WARNING_CFLAGS)

bin_PROGRAMS = gpumem-analyze
gpumem_analyze_SOURCES = src/cli/main.c
gpumem_analyze_LDADD = libgpumem.a $(DEPS_LIBS)

noinst_LIBRARIES = libgpumem.a
libgpumem_a_SOURCES =
BUILT_SOURCES =
CLEANFILES = $(BUILT_SOURCES)
EXTRA_DIST = README.md fixtures scripts debian/changelog debian/control debian/copyright \
	debian/prerm debian/rules debian/source/format
dist_man_MANS =
dist_doc_DATA =

# $(EMBED) FILE... > X.inc writes the files' bytes and a NUL as the inside of an array initialiser.
EMBED = $(SHELL) $(top_srcdir)/scripts/embed

# The tests link with this, which is what LDADD means for a program without its own.
check_LIBRARIES = tests/libsupport.a
tests_libsupport_a_SOURCES = tests/support/support.c tests/support/support.h \
	tests/support/dump_writer.c tests/support/dump_writer.h tests/support/text_support.h
LDADD = tests/libsupport.a libgpumem.a $(DEPS_LIBS) $(CMOCKA_LIBS)
check_PROGRAMS =
dist_check_SCRIPTS =
TESTS = $(check_PROGRAMS) $(dist_check_SCRIPTS)
TEST_EXTENSIONS = .py
PY_LOG_COMPILER = $(top_srcdir)/tests/support/run-python
AM_TESTS_ENVIRONMENT = export GPUMEM_TEST_SOURCE='$(abs_top_srcdir)' \
	GPUMEM_TEST_PROGRAM='$(abs_top_builddir)/gpumem-analyze$(EXEEXT)';

if !HAVE_CMOCKA
needs-cmocka:
	@echo "the tests need cmocka; on Debian: apt-get install libcmocka-dev" >&2; exit 1
tests/support/support.$(OBJEXT): needs-cmocka
endif

include src/base/Makemodule.am
include src/model/Makemodule.am
include src/import/Makemodule.am
include src/analysis/Makemodule.am
include src/analysis/replay/Makemodule.am
include src/analysis/describe/Makemodule.am
include src/analysis/rollup/Makemodule.am
include src/analysis/align/Makemodule.am
include src/analysis/ledger/Makemodule.am
include src/analysis/timeline/Makemodule.am
include src/analysis/diff/Makemodule.am
include src/analysis/predict/Makemodule.am
include src/analysis/findings/Makemodule.am
include src/store/Makemodule.am
include src/pipeline/Makemodule.am
include src/result/Makemodule.am
include src/report/Makemodule.am
include src/render/Makemodule.am
include src/record/Makemodule.am
include src/cli/Makemodule.am
include bench/Makemodule.am
include completion/Makemodule.am
include docs/Makemodule.am
include python/Makemodule.am
include schemas/Makemodule.am
include tests/Makemodule.am
