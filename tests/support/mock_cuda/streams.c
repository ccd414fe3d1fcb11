/* Streams, events and graphs. A graph runs its latest ready node first, so that a missing
 * dependency shows. */
#include "mock.h"
#include "os/clock.h"

#include <stdlib.h>
#include <string.h>

enum {
    MOST_STREAMS = 8,
    STREAM_CAPTURE_UNJOINED = 904
};

/* How many nodes of each of a capture's streams come before. */
typedef struct progress {
    int nodes[MOST_STREAMS];
} progress;

typedef struct node {
    struct node *earlier;
    int stream;
    progress needed;
    void (*work)(const void *argument);
    max_align_t argument[];
} node;

typedef struct stream {
    progress reached;
} stream;

typedef struct graph {
    node *last;
    int count;
    stream *streams[MOST_STREAMS];
} graph;

typedef struct mark {
    CUstream stream;
    double seconds;
    progress reached;
    bool is_captured;
} mark;

static _Thread_local graph *captured;

bool mock_is_capturing(void) {
    return captured != NULL;
}

/* The stream's number in the capture; or -1. */
static int number_of(const stream *self) {
    for (int i = 0; captured && i < captured->count; i++)
        if (captured->streams[i] == self)
            return i;
    return -1;
}

static void enlist(stream *self) {
    captured->streams[captured->count++] = self;
    *self = (stream){0};
}

static bool has_reached(const progress *self, const progress *needed) {
    for (int i = 0; i < MOST_STREAMS; i++)
        if (self->nodes[i] < needed->nodes[i])
            return false;
    return true;
}

CUresult mock_enqueue(CUstream handle, void (*work)(const void *argument), const void *argument,
                      size_t size) {
    stream *self = handle;
    int number = number_of(self);
    REQUIRE(number < 0);
    if (number < 0) {
        work(argument);
        return CUDA_SUCCESS;
    }
    node *added = malloc(sizeof *added + size);
    *added = (node){captured->last, number, self->reached, work};
    memcpy(added->argument, argument, size);
    captured->last = added;
    self->reached.nodes[number]++;
    return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *handle, unsigned flags) {
    REQUIRE(true);
    *handle = calloc(1, sizeof(stream));
    return CUDA_SUCCESS;
}

CUresult cuStreamDestroy_v2(CUstream handle) {
    free(handle);
    return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream handle) {
    REQUIRE(true);
    return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent *event, unsigned flags) {
    REQUIRE(true);
    *event = calloc(1, sizeof(mark));
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy_v2(CUevent event) {
    free(event);
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream handle) {
    const stream *self = handle;
    REQUIRE(number_of(self) < 0);
    *(mark *)event = (mark){handle, keel_seconds(), self->reached, captured != NULL};
    return CUDA_SUCCESS;
}

CUresult cuEventElapsedTime(float *ms, CUevent earlier, CUevent later) {
    REQUIRE(true);
    *ms = (float)(1e3 * (((const mark *)later)->seconds - ((const mark *)earlier)->seconds));
    return CUDA_SUCCESS;
}

/* NCCL's sums are put off until something waits for their stream, so a missing wait shows. */
CUresult cuStreamWaitEvent(CUstream handle, CUevent event, unsigned flags) {
    const mark *awaited = event;
    stream *self = handle;
    REQUIRE(!awaited->is_captured);
    if (!captured) {
        mock_run_sums(awaited->stream);
        return CUDA_SUCCESS;
    }
    if (number_of(self) < 0)
        enlist(self);
    for (int i = 0; i < MOST_STREAMS; i++)
        if (self->reached.nodes[i] < awaited->reached.nodes[i])
            self->reached.nodes[i] = awaited->reached.nodes[i];
    return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture_v2(CUstream handle, CUstreamCaptureMode mode) {
    REQUIRE(true);
    captured = calloc(1, sizeof *captured);
    enlist(handle);
    return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream handle, CUgraph *result) {
    if (number_of(handle) != 0)
        return MOCK_INVALID_VALUE;
    graph *self = *result = captured;
    captured = NULL;
    for (int i = 1; i < self->count; i++)
        if (!has_reached(&self->streams[0]->reached, &self->streams[i]->reached))
            return STREAM_CAPTURE_UNJOINED;
    return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *executable, CUgraph source,
                                     unsigned long long flags) {
    REQUIRE(true);
    *executable = memcpy(malloc(sizeof(graph)), source, sizeof(graph));
    ((graph *)source)->last = NULL;
    return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream handle) {
    REQUIRE(true);
    const graph *self = executable;
    progress done = {0};
    for (const node *at = self->last; at;) {
        if (done.nodes[at->stream] == at->needed.nodes[at->stream] &&
            has_reached(&done, &at->needed)) {
            at->work(at->argument);
            done.nodes[at->stream]++;
            at = self->last;
        } else {
            at = at->earlier;
        }
    }
    return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph handle) {
    for (node *at = ((graph *)handle)->last, *next; at; at = next) {
        next = at->earlier;
        free(at);
    }
    free(handle);
    return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
    return cuGraphDestroy(executable);
}
