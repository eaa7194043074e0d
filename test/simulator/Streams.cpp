#include "Streams.h"

#include <memory>
#include <set>
#include <vector>

using namespace simulator;

struct CUgraph_st {
  std::vector<Work> nodes;
};
struct CUgraphExec_st : CUgraph_st {};
struct CUevent_st {};
struct CUstream_st {
  std::unique_ptr<CUgraph_st> captured;
  cuuint64_t captureId = 0;
};

static std::set<CUstream> liveStreams;

static CUresult requireStream(CUstream stream) {
  bool isDefault = !stream || stream == CU_STREAM_LEGACY;
  return isDefault || liveStreams.contains(stream)
             ? requireContext()
             : refuse(CUDA_ERROR_INVALID_HANDLE, "the stream has been destroyed");
}

bool simulator::isCapturing(CUstream stream) {
  return liveStreams.contains(stream) && stream->captured;
}

CUresult simulator::enqueue(CUstream stream, const Work &work) {
  if (CUresult result = requireStream(stream))
    return result;
  if (!isCapturing(stream))
    return work();
  stream->captured->nodes.push_back(work);
  return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *stream, unsigned) {
  liveStreams.insert(*stream = new CUstream_st);
  return requireContext();
}

CUresult cuStreamDestroy(CUstream stream) {
  if (CUresult result = requireStream(stream))
    return result;
  liveStreams.erase(stream);
  delete stream;
  return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream) {
  return isCapturing(stream)
             ? refuse(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "the stream is being captured")
             : enqueue(stream, [] { return simulator::wait(); });
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent, unsigned) { return requireStream(stream); }

CUresult cuEventCreate(CUevent *event, unsigned) {
  *event = new CUevent_st;
  return requireContext();
}

CUresult cuEventDestroy(CUevent event) {
  delete event;
  return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent, CUstream stream) { return requireStream(stream); }
CUresult cuEventQuery(CUevent) { return CUDA_SUCCESS; }
CUresult cuEventSynchronize(CUevent) { return simulator::wait(); }

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode) {
  static cuuint64_t captures = 0;
  if (!liveStreams.contains(stream) || stream->captured)
    return refuse(CUDA_ERROR_ILLEGAL_STATE, "this stream cannot be captured");
  *stream = {std::make_unique<CUgraph_st>(), captures++};
  return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
  if (!isCapturing(stream))
    return refuse(CUDA_ERROR_ILLEGAL_STATE, "the stream is not being captured");
  *graph = stream->captured.release();
  return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph) {
  delete graph;
  return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *runnable, CUgraph graph, unsigned long long) {
  *runnable = new CUgraphExec_st{*graph};
  return requireContext();
}

CUresult cuGraphExecDestroy(CUgraphExec runnable) {
  delete runnable;
  return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec runnable, CUstream stream) {
  for (const Work &node : runnable->nodes)
    if (CUresult result = enqueue(stream, node))
      return result;
  return CUDA_SUCCESS;
}

// Their first forms, which `cuda.h` no longer declares.
#undef cuStreamGetCaptureInfo
#undef cuEventElapsedTime

extern "C" CUresult cuStreamGetCaptureInfo(CUstream stream, CUstreamCaptureStatus *status,
                                           cuuint64_t *id) {
  *status = isCapturing(stream) ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
  *id = isCapturing(stream) ? stream->captureId : 0;
  return requireStream(stream);
}

extern "C" CUresult cuEventElapsedTime(float *milliseconds, CUevent, CUevent) {
  *milliseconds = 0;
  return CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status) {
  cuuint64_t id = 0;
  return cuStreamGetCaptureInfo(stream, status, &id);
}
