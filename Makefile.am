# One flat build. Each part of the product lists its sources, tests and pages in mk/.
ACLOCAL_AMFLAGS = -I m4
AM_CPPFLAGS = -include config.h -I$(top_srcdir)/src -I$(top_builddir)/src $(DEPS_CFLAGS) \
	$(CMOCKA_CFLAGS)
AM_CFLAGS = -std=c11 -pthread $(WARNING_CFLAGS)

bin_PROGRAMS = gpumem-analyze
gpumem_analyze_SOURCES = src/cli/main.c
gpumem_analyze_LDADD = libgpumem.a $(DEPS_LIBS)

noinst_LIBRARIES = libgpumem.a
libgpumem_a_SOURCES =
BUILT_SOURCES =
CLEANFILES = $(BUILT_SOURCES)
EXTRA_DIST = README.md fixtures scripts
dist_man_MANS =
dist_doc_DATA =

# $(EMBED) FILE... > X.inc writes the files' bytes and a NUL as the inside of an array initialiser.
EMBED = $(SHELL) $(top_srcdir)/scripts/embed

# The tests link with this, which is what LDADD means for a program without its own.
check_LIBRARIES = tests/libsupport.a
tests_libsupport_a_SOURCES = tests/support.c tests/support.h tests/dump_writer.c tests/dump_writer.h
LDADD = tests/libsupport.a libgpumem.a $(DEPS_LIBS) $(CMOCKA_LIBS)
check_PROGRAMS =
dist_check_SCRIPTS =
TESTS = $(check_PROGRAMS) $(dist_check_SCRIPTS)
AM_TESTS_ENVIRONMENT = export GPUMEM_TEST_SOURCE='$(abs_top_srcdir)' \
	GPUMEM_TEST_PROGRAM='$(abs_top_builddir)/gpumem-analyze$(EXEEXT)';

if !HAVE_CMOCKA
needs-cmocka:
	@echo "the tests need cmocka; on Debian: apt-get install libcmocka-dev" >&2; exit 1
tests/support.$(OBJEXT): needs-cmocka
endif

include mk/core.am
include mk/text-logs.am
include mk/cuda-logs.am
include mk/attribution.am
include mk/ledger.am
include mk/diagnosis.am
include mk/comparison.am
include mk/render.am
include mk/record.am
include mk/package.am
