/* What tests/store/faults.c and the tests that use it agree on. */
#ifndef TESTS_FAULTS_H
#define TESTS_FAULTS_H

#include <stdlib.h>

enum { FAULT_NOT_REACHED = 70 };

/* It takes glibc's own names for malloc, and a sanitizer has taken them first. */
#if defined(__GLIBC__) && !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
#define CAN_FAIL_ALLOCATIONS 1
#else
#define CAN_FAIL_ALLOCATIONS 0
#endif

#endif
