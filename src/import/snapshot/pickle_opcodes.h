/* The pickle opcodes that build plain data, under the names that Python gives them. */
#ifndef IMPORT_SNAPSHOT_PICKLE_OPCODES_H
#define IMPORT_SNAPSHOT_PICKLE_OPCODES_H

#include <stdint.h>

enum opcode {
    OP_MARK = '(',
    OP_EMPTY_TUPLE = ')',
    OP_STOP = '.',
    OP_BINBYTES = 'B',
    OP_SHORT_BINBYTES = 'C',
    OP_BINFLOAT = 'G',
    OP_BININT = 'J',
    OP_BININT1 = 'K',
    OP_BININT2 = 'M',
    OP_NONE = 'N',
    OP_BINSTRING = 'T',
    OP_SHORT_BINSTRING = 'U',
    OP_BINUNICODE = 'X',
    OP_EMPTY_LIST = ']',
    OP_APPEND = 'a',
    OP_APPENDS = 'e',
    OP_BINGET = 'h',
    OP_LONG_BINGET = 'j',
    OP_BINPUT = 'q',
    OP_LONG_BINPUT = 'r',
    OP_SETITEM = 's',
    OP_TUPLE = 't',
    OP_SETITEMS = 'u',
    OP_EMPTY_DICT = '}',
    OP_PROTO = 0x80,
    OP_TUPLE1 = 0x85,
    OP_TUPLE2 = 0x86,
    OP_TUPLE3 = 0x87,
    OP_NEWTRUE = 0x88,
    OP_NEWFALSE = 0x89,
    OP_LONG1 = 0x8a,
    OP_SHORT_BINUNICODE = 0x8c,
    OP_BINUNICODE8 = 0x8d,
    OP_MEMOIZE = 0x94,
    OP_FRAME = 0x95,
};

/* GLOBAL, INST, OBJ, REDUCE, BUILD, the persistent ids, NEWOBJ, the extensions, NEWOBJ_EX and
 * STACK_GLOBAL. Any opcode not above is refused; this list only words the message. */
#define OPCODES_THAT_RUN_CODE "cioRbPQ\x81\x82\x83\x84\x92\x93"

/* The size of an opcode's fixed argument. */
static const unsigned char argument_bytes[256] = {
    [OP_BININT1] = 1,         [OP_BINGET] = 1,         [OP_BINPUT] = 1,
    [OP_PROTO] = 1,           [OP_LONG1] = 1,          [OP_SHORT_BINUNICODE] = 1,
    [OP_SHORT_BINSTRING] = 1, [OP_SHORT_BINBYTES] = 1, [OP_BININT2] = 2,
    [OP_BININT] = 4,          [OP_LONG_BINGET] = 4,    [OP_LONG_BINPUT] = 4,
    [OP_BINUNICODE] = 4,      [OP_BINSTRING] = 4,      [OP_BINBYTES] = 4,
    [OP_BINFLOAT] = 8,        [OP_BINUNICODE8] = 8,    [OP_FRAME] = 8,
};

static inline uint32_t read_uint32(const unsigned char *bytes)
{
    return bytes[0] | bytes[1] << 8 | bytes[2] << 16 | (uint32_t)bytes[3] << 24;
}

#endif
