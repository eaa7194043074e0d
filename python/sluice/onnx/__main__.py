from .._commands import sluice_onnx

sluice_onnx()
