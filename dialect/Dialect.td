#ifndef SLUICE_DIALECT_TD
#define SLUICE_DIALECT_TD

include "Interfaces.td"
include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Sluice_Dialect : Dialect {
  let name = "sluice";
  let cppNamespace = "::sluice";
  let summary = "The ops of models that are built around embeddings";
  let description = [{
    Rules for every op on tensors:

    - Any extent may be `?` or 0. A rule that types cannot settle is checked at launch.
    - Ids and offsets are checked as they are used. After such an error the results are
      unspecified, but no memory outside them has been touched.
    - f16 and bf16 compute in f32. Each op rounds once, to its result type, fused or not.
    - Ops are pure. Only `sluice.update_tables` writes over arguments, which are marked for it.
    - `--bad-ids=skip` makes an id outside its table count as padding, in place of an error.

    An op with the trait `Internal` appears only between passes. A graph may not contain it, and it
    may change in any release.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect", "::mlir::tensor::TensorDialect"];
  let hasConstantMaterializer = 1;
  // A graph may have the first four. The rest pass facts from one stage to a later one, and each is
  // described where it is made.
  let discardableAttrs = (ins
    "::mlir::StringAttr":$name,
    "::mlir::Attribute":$inout,
    "::mlir::Attribute":$weight,
    "::mlir::ArrayAttr":$stored_keys,
    "::mlir::ArrayAttr":$names,
    "::mlir::TypeAttr":$types,
    "::mlir::DictionaryAttr":$packed_bits,
    "::mlir::ArrayAttr":$transposed,
    "::mlir::StringAttr":$bad_ids,
    "::mlir::DictionaryAttr":$note,
    "::mlir::UnitAttr":$tiled,
    "::mlir::UnitAttr":$for_gpu,
    "::mlir::IntegerAttr":$apart,
    "::mlir::UnitAttr":$keep,
    "::mlir::UnitAttr":$hoist,
    "::mlir::IntegerAttr":$joined_axes,
    "::mlir::UnitAttr":$seldom,
    "::mlir::UnitAttr":$tally,
    "::mlir::IntegerAttr":$streaming,
    "::mlir::UnitAttr":$across_rows,
    "::mlir::IntegerAttr":$batch,
    "::mlir::StringAttr":$entry,
    "::mlir::DictionaryAttr":$layout,
    "::mlir::ArrayAttr":$checks);
  let useDefaultAttributePrinterParser = 1;
}

def Sluice_Float : AnyTypeOf<[F16, BF16, F32, F64], "f16, bf16, f32 or f64">;
def Sluice_Element : AnyTypeOf<[Sluice_Float, I1, AnyIntOfWidths<[8, 16, 32, 64]>],
                               "float, i1 or 8/16/32/64-bit integer">;
def Sluice_Tensor : RankedTensorOf<[Sluice_Element]>;
def Sluice_FloatTensor : RankedTensorOf<[Sluice_Float]>;
def Sluice_IdTensor : RankedTensorOf<[I32, I64]>;
def Sluice_I64Tensor : RankedTensorOf<[I64]>;

// I64Attr, whose getter would return uint64_t.
def Sluice_IntAttr : TypedSignlessIntegerAttrBase<I64, "int64_t", "64-bit integer attribute"> {
  let convertFromStorage = "$_self.getInt()";
}
// F64Attr, whose getter would return an APFloat.
def Sluice_RealAttr : FloatAttrBase<F64, "64-bit float attribute"> {
  let returnType = "double";
  let convertFromStorage = "$_self.getValueAsDouble()";
}

def Internal : NativeOpTrait<"Internal"> {
  let cppNamespace = "::sluice";
}

def UpdatesInPlace : NativeOpTrait<"UpdatesInPlace"> {
  let cppNamespace = "::sluice";
}

class Sluice_Op<string mnemonic, list<Trait> traits = []> : Op<Sluice_Dialect, mnemonic, traits>;

// An op of a graph. It defines `inferShapes`, and its verifier and type inference follow from that.
// ODS writes the type inference itself if traits fix the result types.
class Sluice_GraphOp<string mnemonic, list<Trait> traits = [], bit traitsFixTypes = 0>
    : Sluice_Op<mnemonic, traits # [Pure, DeclareOpInterfaceMethods<InferTypeOpInterface>,
                                    DeclareOpInterfaceMethods<ShapeRulesOpInterface>]> {
  code moreDeclarations = "";
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    static ::sluice::ResultShapes inferShapes(::sluice::ShapeRules &rules, Adaptor op);
    static bool isCompatibleReturnTypes(::mlir::TypeRange first, ::mlir::TypeRange second) {
      return ::sluice::areCompatibleTypes(first, second);
    }
  }] # moreDeclarations;
  let extraClassDefinition = [{
    ::sluice::ResultShapes $cppClass::applyShapeRules(::sluice::ShapeRules &rules) {
      return inferShapes(rules, Adaptor(*this));
    }
    ::llvm::LogicalResult $cppClass::verify() {
      return verifyShapes(*this, [&](ShapeRules &rules) { return applyShapeRules(rules); });
    }
  }] # !if(traitsFixTypes, "", [{
    ::llvm::LogicalResult $cppClass::inferReturnTypes(
        ::mlir::MLIRContext *, ::std::optional<::mlir::Location> location,
        ::mlir::ValueRange operands, ::mlir::DictionaryAttr attributes,
        ::mlir::OpaqueProperties properties, ::mlir::RegionRange regions,
        ::llvm::SmallVectorImpl<::mlir::Type> &types) {
      Adaptor op(operands, attributes, properties, regions);
      return inferTypes(location, [&](ShapeRules &rules) { return inferShapes(rules, op); }, types);
    }
  }]);
}

// What gradients and composite ops are made of. Whoever builds one sees to its shapes.
class Sluice_PartOp<string mnemonic, list<Trait> traits = []>
    : Sluice_GraphOp<mnemonic, traits # [Internal]> {
  let assemblyFormat = "operands attr-dict `:` functional-type(operands, results)";
}

#endif
