/* ONNX models. The mutator follows the schema down to one field and changes that, so that most of
 * its results get past protobuf. */
#include "tests/fuzz/fuzz.h"

#include <math.h>
#include <protobuf-c/protobuf-c.h>
#include <string.h>

extern const ProtobufCMessageDescriptor og__onnx__model_proto__descriptor;
extern const ProtobufCMessageDescriptor og__onnx__graph_proto__descriptor;

enum { VARINT = 0, FIXED64 = 1, DELIMITED = 2, FIXED32 = 5 };

typedef struct field {
    size_t begin, end; /* in its message; both 0 for no field */
    unsigned number, wire_type;
    og_bytes value;
} field;

static bool read_varint(og_bytes bytes, size_t *at, uint64_t *value)
{
    *value = 0;
    for (int shift = 0; shift < 64 && *at < bytes.size; shift += 7) {
        unsigned char byte = bytes.data[(*at)++];
        *value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return true;
    }
    return false;
}

static void append_varint(og_text *out, uint64_t value)
{
    do {
        unsigned char byte = (value & 0x7f) | (value > 0x7f ? 0x80 : 0);
        og_append_bytes(out, &byte, 1);
    } while (value >>= 7);
}

static bool read_field(og_bytes message, size_t begin, field *found)
{
    size_t at = begin;
    uint64_t tag, size;
    if (!read_varint(message, &at, &tag))
        return false;
    size_t start = at;
    unsigned type = tag & 7;
    if (type == FIXED32 || type == FIXED64)
        size = type == FIXED32 ? 4 : 8;
    else if ((type != VARINT && type != DELIMITED) || !read_varint(message, &at, &size))
        return false;
    else if (type == VARINT)
        size = at - start;
    else
        start = at;
    if (size > message.size - start)
        return false;
    *found = (field){begin, start + size, (unsigned)(tag >> 3), type,
                     fuzz_part(message, start, start + size)};
    return true;
}

/* A field with that number, or with 0 any field, of which the longer are likelier. */
static field pick(fuzz_mutation *mutation, og_bytes message, unsigned number)
{
    field chosen = {0}, next = {0};
    for (size_t total = 0; read_field(message, next.end, &next);) {
        size_t weight = 4 + (size_t)sqrt((double)next.value.size * 8);
        if ((!number || next.number == number) && fuzz_below(mutation, total += weight) < weight)
            chosen = next;
    }
    return chosen;
}

static const ProtobufCMessageDescriptor *message_type(const ProtobufCFieldDescriptor *schema)
{
    if (strcmp(schema->name, "g") == 0)
        return &og__onnx__graph_proto__descriptor;
    return schema->type == PROTOBUF_C_TYPE_MESSAGE ? schema->descriptor : NULL;
}

static void append_field(og_text *out, unsigned number, unsigned wire_type, og_bytes value)
{
    append_varint(out, (uint64_t)number << 3 | wire_type);
    if (wire_type == DELIMITED)
        append_varint(out, value.size);
    og_append_bytes(out, value.data, value.size);
}

/* Raw data is most often a list of i64, such as a shape. */
static og_bytes with_another_integer(fuzz_mutation *mutation, og_bytes data)
{
    int64_t value = fuzz_integer(mutation);
    unsigned char *copy = og_copy(mutation->out.arena, data.data, data.size, 1);
    memcpy(copy + fuzz_below(mutation, data.size / sizeof value) * sizeof value, &value,
           sizeof value);
    return (og_bytes){copy, data.size};
}

/* Appends a field that is not a message. `old` is its value so far, if it has one. */
static void append_leaf(fuzz_mutation *mutation, og_text *out,
                        const ProtobufCFieldDescriptor *schema, og_bytes old)
{
    static const float floats[] = {0, -0.0F, 0.5F, 1, -1, 2, 1e-40F, 1e10F, 3e38F, INFINITY, NAN};
    og_text value = {.arena = out->arena};
    unsigned wire_type = DELIMITED;
    if (schema->type == PROTOBUF_C_TYPE_INT32 || schema->type == PROTOBUF_C_TYPE_INT64) {
        wire_type = VARINT;
        bool is_dtype = strstr(schema->name, "_type") != NULL;
        append_varint(&value,
                      is_dtype ? fuzz_below(mutation, 18) : (uint64_t)fuzz_integer(mutation));
    } else if (schema->type == PROTOBUF_C_TYPE_FLOAT) {
        wire_type = FIXED32;
        og_append_bytes(&value, &floats[fuzz_below(mutation, OG_COUNT(floats))], sizeof(float));
    } else if (schema->type == PROTOBUF_C_TYPE_STRING && old.size <= 3 && fuzz_below(mutation, 4)) {
        /* The seeds name their values in this way. */
        og_append(&value, "v%zu", fuzz_below(mutation, 8));
    } else {
        bool may_be_integers = schema->type == PROTOBUF_C_TYPE_BYTES && old.size >= sizeof(int64_t);
        og_bytes changed = may_be_integers && fuzz_below(mutation, 4)
                               ? with_another_integer(mutation, old)
                               : fuzz_scrambled(mutation, old);
        og_append_bytes(&value, changed.data, changed.size);
    }
    append_field(out, schema->id, wire_type, fuzz_bytes_of(value));
}

/* `donor` is a message of the same type from another model, or empty. */
static og_bytes mutate_message(fuzz_mutation *mutation, const ProtobufCMessageDescriptor *type,
                               og_bytes message, og_bytes donor)
{
    field old = pick(mutation, message, 0), given = pick(mutation, donor, old.number);
    const ProtobufCFieldDescriptor *schema =
        protobuf_c_message_descriptor_get_field(type, old.number);
    og_text out = {.arena = mutation->out.arena};
    og_append_bytes(&out, message.data, old.begin);

    enum { REMOVE, REPEAT, ADD, BORROW, CHOICES = 24 };
    size_t choice = schema ? fuzz_below(mutation, CHOICES) : ADD;
    if (choice == REPEAT || choice == ADD)
        og_append_bytes(&out, message.data + old.begin, old.end - old.begin);

    if (choice == REPEAT) {
        append_field(&out, old.number, old.wire_type, old.value);
    } else if (choice == ADD && donor.size) {
        given = pick(mutation, donor, 0);
        og_append_bytes(&out, donor.data + given.begin, given.end - given.begin);
    } else if (choice == ADD) {
        schema = &type->fields[fuzz_below(mutation, type->n_fields)];
        append_leaf(mutation, &out, schema, fuzz_part(message, 0, 0));
    } else if (choice != REMOVE && given.end && (choice == BORROW || !message_type(schema))) {
        append_field(&out, given.number, given.wire_type, given.value);
    } else if (choice != REMOVE && message_type(schema)) {
        append_field(&out, old.number, DELIMITED,
                     mutate_message(mutation, message_type(schema), old.value, given.value));
    } else if (choice != REMOVE) {
        append_leaf(mutation, &out, schema, old.value);
    }
    og_append_bytes(&out, message.data + old.end, message.size - old.end);
    return fuzz_bytes_of(out);
}

static void mutate_model(fuzz_mutation *mutation, og_bytes input)
{
    const ProtobufCMessageDescriptor *type = &og__onnx__model_proto__descriptor;
    fuzz_put(mutation, fuzz_below(mutation, 12)
                           ? mutate_message(mutation, type, input, mutation->donor)
                           : fuzz_scrambled(mutation, input));
}

static void read_model(fuzz_case *test)
{
    fuzz_compile(test, "model.onnx", test->input, NULL);
}

const fuzz_reader fuzz_onnx = {"onnx", read_model, mutate_model, 1};
