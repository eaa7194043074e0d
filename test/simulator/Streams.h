// The stand-in's streams do their work at once, unless they are being captured.
#pragma once

#include <cuda.h>

#include <functional>
#include <string>

namespace simulator {

using Work = std::function<CUresult()>;

/// Sets what `cuGetErrorString` says.
CUresult refuse(CUresult result, const std::string &reason);
CUresult requireContext();
CUresult wait();

bool isCapturing(CUstream stream);
CUresult enqueue(CUstream stream, const Work &work);

} // namespace simulator
