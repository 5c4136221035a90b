#include <openssl/evp.h>
#include <stdlib.h>

#include "memory/state.h"

enum { SAMPLE_BYTES = 16384, SAMPLE_COUNT = 4, ARRAY_ITEMS = 4096 };

static tn_status hash_tensor(EVP_MD_CTX *hash, const tn__tensor *tensor, tn_error *error) {
    uint8_t sample[SAMPLE_BYTES];
    uint64_t count = tensor->bytes < SAMPLE_BYTES ? tensor->bytes : SAMPLE_BYTES;
    EVP_DigestUpdate(hash, tensor->name, strlen(tensor->name) + 1);
    EVP_DigestUpdate(hash, &tensor->type, sizeof tensor->type);
    EVP_DigestUpdate(hash, tensor->dims, tensor->rank * sizeof *tensor->dims);
    for (uint64_t i = 0; i < SAMPLE_COUNT; i++) {
        uint64_t offset = (tensor->bytes - count) * i / (SAMPLE_COUNT - 1);
        TN_TRY(tn__file_read(tensor->file, tensor->offset + offset, count, sample, error));
        EVP_DigestUpdate(hash, sample, count);
    }
    return TN_OK;
}

static tn_status hash_model(EVP_MD_CTX *hash, const tn_model *model, tn_error *error) {
    tn_model_info info = {.size = sizeof info};
    tn_model_get_info(model, &info);
    for (uint64_t i = 0; i < info.metadata_count; i++) {
        const char *key;
        char *value;
        TN_TRY(tn_model_get_metadata(model, i, ARRAY_ITEMS, &key, &value, error));
        EVP_DigestUpdate(hash, key, strlen(key) + 1);
        EVP_DigestUpdate(hash, value, strlen(value) + 1);
        free(value);
    }
    for (uint64_t i = 0; i < model->tensor_count; i++)
        TN_TRY(hash_tensor(hash, model->by_name[i], error));
    return TN_OK;
}

tn_status tn__identify_model(const tn_model *model, uint8_t digest[TN__DIGEST_BYTES], tn_error *error) {
    EVP_MD_CTX *hash = EVP_MD_CTX_new();
    tn_status status = hash && EVP_DigestInit_ex(hash, EVP_sha256(), NULL) ? hash_model(hash, model, error)
                                                                           : TN_FAIL_MEMORY(error);
    if (status == TN_OK && !EVP_DigestFinal_ex(hash, digest, NULL))
        status = TN_FAIL_MEMORY(error);
    EVP_MD_CTX_free(hash);
    return status;
}

tn_status tn__digest(const void *data, size_t bytes, uint8_t digest[TN__DIGEST_BYTES], tn_error *error) {
    return EVP_Digest(data, bytes, digest, NULL, EVP_sha256(), NULL) ? TN_OK : TN_FAIL_MEMORY(error);
}

static uint32_t row_count(const tn__record *record, tn__kind kind) {
    return kind == TN__RECURRENT ? record->count != 0
                                 : record->count - (kind == TN__FULL ? record->shared_count : record->window_first);
}

static uint64_t kind_bytes(const tn__memory *memory, const tn__record *record, tn__kind kind) {
    uint64_t bytes = 0;
    for (uint32_t i = 0; i < memory->mover.state_count; i++)
        bytes += memory->mover.states[i].kind == kind ? tn__row_bytes(&memory->mover.states[i]) : 0;
    return bytes * row_count(record, kind);
}

uint64_t tn__record_bytes(const tn__memory *memory, const tn__record *record) {
    uint64_t bytes = sizeof *record + (sizeof(tn_token) + sizeof(int32_t)) * record->count;
    for (tn__kind kind = 0; kind < TN__KIND_COUNT; kind++)
        bytes += kind_bytes(memory, record, kind);
    return bytes;
}

tn_status tn__carry_record(const tn__memory *memory, const tn__sequence *sequence, const tn__record *record,
                           tn__chore chore, const uint8_t *rows, uint32_t window_from, tn_error *error) {
    for (tn__kind kind = 0; kind < TN__KIND_COUNT; rows += kind_bytes(memory, record, kind++)) {
        uint32_t total = row_count(record, kind), first = record->count - total;
        for (uint32_t done = kind == TN__WINDOWED ? window_from - first : 0; memory->has[kind] && done < total;) {
            int32_t ids[TN__PAGE_LENGTH];
            uint32_t count = tn__least(total - done, TN__PAGE_LENGTH);
            for (uint32_t i = 0; i < count; i++)
                ids[i] = kind == TN__RECURRENT ? sequence->slot : tn__row_at(sequence, kind, first + done + i);
            TN_TRY(tn__carry_rows(&memory->mover, chore, kind, ids, count, rows, done, total, error));
            done += count;
        }
    }
    return TN_OK;
}

/* The records are of the sequences from `first` on. */
static tn__record describe(const tn__memory *memory, uint32_t first, uint32_t id) {
    const tn__sequence *own = &memory->sequences[id];
    tn__record record = {own->salt, id, own->count, own->plain_count, own->window_first, 0, 0};
    for (uint32_t other = first; other < id && own->count >= TN__PAGE_LENGTH; other++) {
        const tn__sequence *base = &memory->sequences[other];
        uint32_t pages = 0, most = tn__least(own->count, base->count) / TN__PAGE_LENGTH;
        while (pages < most && own->tables[TN__FULL][pages] == base->tables[TN__FULL][pages])
            pages++;
        if (pages * TN__PAGE_LENGTH > record.shared_count) {
            record.base = other - first;
            record.shared_count = pages * TN__PAGE_LENGTH;
        }
    }
    return record;
}

/* Those after the last that holds anything are left out, so that a context with fewer can restore the state. */
static uint32_t end_of(const tn__memory *memory, uint32_t id) {
    uint32_t end = memory->sequence_count;
    while (end > 1 && memory->sequences[end - 1].count == 0)
        end--;
    return id == TN_ALL_SEQUENCES ? end : id + 1;
}

uint64_t tn__state_bytes(const tn__memory *memory, uint32_t id) {
    uint64_t bytes = sizeof(tn__state_header) + TN__DIGEST_BYTES;
    for (uint32_t first = id == TN_ALL_SEQUENCES ? 0 : id, end = end_of(memory, id), i = first; i < end; i++) {
        tn__record record = describe(memory, first, i);
        bytes += tn__record_bytes(memory, &record);
    }
    return bytes;
}

tn_status tn__save(const tn__memory *memory, uint32_t id, const tn__origin *origin, uint8_t *data, size_t bytes,
                   tn_error *error) {
    uint32_t first = id == TN_ALL_SEQUENCES ? 0 : id, end = end_of(memory, id);
    tn__state_header header = {.version = TN__STATE_VERSION,
                               .record_count = end - first,
                               .bytes = bytes,
                               .origin = tn__marked_origin(*origin, memory->architecture->long_rope.is_long)};
    memcpy(header.magic, TN__STATE_MAGIC, sizeof header.magic);
    uint8_t *at = mempcpy(data, &header, sizeof header);
    for (uint32_t i = first; i < end; i++) {
        const tn__sequence *sequence = &memory->sequences[i];
        tn__record record = describe(memory, first, i);
        uint8_t *rows = mempcpy(at, &record, sizeof record);
        for (uint32_t entry = 0; entry < record.count; entry++) {
            rows = mempcpy(rows, tn__token_at(memory, sequence, entry), sizeof(tn_token));
            rows = mempcpy(rows, tn__position_at(memory, sequence, entry), sizeof(int32_t));
        }
        TN_TRY(tn__carry_record(memory, sequence, &record, TN__READ, rows, record.window_first, error));
        at += tn__record_bytes(memory, &record);
    }
    return tn__digest(data, bytes - TN__DIGEST_BYTES, at, error);
}
