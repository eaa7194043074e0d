; ModuleID = 'pool'
source_filename = "pool"
target datalayout = "e-p6:32:32-i64:64-i128:128-i256:256-v16:16-v32:32-n16:32:64"
target triple = "nvptx64-nvidia-cuda"

@message = private constant [72 x i8] c"pool: ids[{}, {}] is {}, but 'table' has {} rows (pool.mlir:3)\00\00\00\00\00\00\00\00\00\00", align 8
@shared = internal addrspace(3) global [2048 x i8] undef, align 16

define ptx_kernel void @pool_kernel0(ptr byval([26 x i64]) align 8 %0, ptr %1, ptr %2, i64 %3) #0 {
  %5 = getelementptr inbounds nuw i8, ptr %0, i64 160
  %6 = load i64, ptr %5, align 8
  %7 = getelementptr inbounds nuw i8, ptr %0, i64 8
  %8 = load ptr, ptr %7, align 8
  %9 = getelementptr inbounds nuw i8, ptr %0, i64 16
  %10 = load i64, ptr %9, align 8
  %11 = getelementptr inbounds nuw i8, ptr %0, i64 48
  %12 = load ptr, ptr %11, align 8
  %13 = getelementptr inbounds nuw i8, ptr %0, i64 56
  %14 = load i64, ptr %13, align 8
  %15 = getelementptr inbounds nuw i8, ptr %0, i64 168
  %16 = load i64, ptr %15, align 8
  %17 = getelementptr inbounds nuw i8, ptr %0, i64 88
  %18 = load ptr, ptr %17, align 8
  %19 = getelementptr inbounds nuw i8, ptr %0, i64 112
  %20 = load float, ptr %19, align 4
  %21 = getelementptr inbounds nuw i8, ptr %0, i64 120
  %22 = load ptr, ptr %21, align 8
  %23 = getelementptr inbounds nuw i8, ptr %0, i64 128
  %24 = load i64, ptr %23, align 8
  %25 = call range(i32 0, 1024) i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %26 = zext nneg i32 %25 to i64
  %27 = call range(i32 0, 2147483647) i32 @llvm.nvvm.read.ptx.sreg.ctaid.y()
  %28 = zext nneg i32 %27 to i64
  %29 = call range(i32 1, 2147483647) i32 @llvm.nvvm.read.ptx.sreg.nctaid.x()
  %30 = zext nneg i32 %29 to i64
  %31 = mul nuw nsw i64 %28, %30
  %32 = call range(i32 0, 2147483647) i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()
  %33 = zext nneg i32 %32 to i64
  %34 = add nuw nsw i64 %31, %33
  %35 = shl nuw nsw i64 %34, 7
  %36 = add nuw nsw i64 %35, %26
  %37 = icmp slt i64 %36, %6
  br i1 %37, label %38, label %common.ret

38:                                               ; preds = %4
  %39 = ptrtoint ptr %8 to i64
  %40 = and i64 %39, 12
  %41 = and i64 %10, 3
  %42 = or disjoint i64 %40, %41
  %43 = icmp eq i64 %42, 0
  br i1 %43, label %44, label %63

44:                                               ; preds = %38
  %45 = mul nuw nsw i64 %36, %14
  %46 = getelementptr inbounds nuw i64, ptr %12, i64 %45
  %47 = load i64, ptr %46, align 8, !invariant.load !1
  %48 = getelementptr inbounds nuw i8, ptr %46, i64 8
  %49 = load i64, ptr %48, align 8, !invariant.load !1
  %50 = icmp ult i64 %47, %16
  %51 = icmp ult i64 %49, %16
  %52 = and i1 %50, %51
  br i1 %52, label %54, label %53

53:                                               ; preds = %44
  %.mux2 = select i1 %50, i64 %49, i64 %47, !prof !2
  br label %221

54:                                               ; preds = %44
  %55 = mul i64 %47, %10
  %56 = getelementptr float, ptr %8, i64 %55
  %57 = load <4 x float>, ptr %56, align 16, !invariant.load !1
  %58 = mul i64 %49, %10
  %59 = getelementptr float, ptr %8, i64 %58
  %60 = load <4 x float>, ptr %59, align 16, !invariant.load !1
  %61 = fadd <4 x float> %57, zeroinitializer
  %62 = fadd <4 x float> %61, %60
  br label %102

63:                                               ; preds = %38
  %64 = mul nuw nsw i64 %36, %14
  %65 = getelementptr inbounds nuw i64, ptr %12, i64 %64
  %66 = load i64, ptr %65, align 8, !invariant.load !1
  %67 = getelementptr inbounds nuw i8, ptr %65, i64 8
  %68 = load i64, ptr %67, align 8, !invariant.load !1
  %69 = icmp ult i64 %66, %16
  %70 = icmp ult i64 %68, %16
  %71 = and i1 %69, %70
  br i1 %71, label %73, label %72

72:                                               ; preds = %63
  %.mux7 = select i1 %69, i64 %68, i64 %66, !prof !2
  br label %221

73:                                               ; preds = %63
  %74 = mul nuw nsw i64 %66, %10
  %75 = getelementptr inbounds nuw float, ptr %8, i64 %74
  %76 = load float, ptr %75, align 4, !invariant.load !1
  %77 = mul nuw nsw i64 %68, %10
  %78 = getelementptr inbounds nuw float, ptr %8, i64 %77
  %79 = load float, ptr %78, align 4, !invariant.load !1
  %80 = getelementptr inbounds nuw i8, ptr %75, i64 4
  %81 = load float, ptr %80, align 4, !invariant.load !1
  %82 = getelementptr inbounds nuw i8, ptr %78, i64 4
  %83 = load float, ptr %82, align 4, !invariant.load !1
  %84 = getelementptr inbounds nuw i8, ptr %75, i64 8
  %85 = load float, ptr %84, align 4, !invariant.load !1
  %86 = getelementptr inbounds nuw i8, ptr %78, i64 8
  %87 = load float, ptr %86, align 4, !invariant.load !1
  %88 = getelementptr inbounds nuw i8, ptr %75, i64 12
  %89 = load float, ptr %88, align 4, !invariant.load !1
  %90 = getelementptr inbounds nuw i8, ptr %78, i64 12
  %91 = load float, ptr %90, align 4, !invariant.load !1
  %92 = insertelement <4 x float> poison, float %76, i64 0
  %93 = insertelement <4 x float> %92, float %81, i64 1
  %94 = insertelement <4 x float> %93, float %85, i64 2
  %95 = insertelement <4 x float> %94, float %89, i64 3
  %96 = insertelement <4 x float> poison, float %79, i64 0
  %97 = insertelement <4 x float> %96, float %83, i64 1
  %98 = insertelement <4 x float> %97, float %87, i64 2
  %99 = insertelement <4 x float> %98, float %91, i64 3
  %100 = fadd <4 x float> %95, zeroinitializer
  %101 = fadd <4 x float> %100, %99
  br label %102

102:                                              ; preds = %73, %54
  %.in8 = phi <4 x float> [ %101, %73 ], [ %62, %54 ]
  %103 = fmul <4 x float> %.in8, splat (float 5.000000e-01)
  %104 = extractelement <4 x float> %103, i64 0
  %105 = shufflevector <4 x float> %103, <4 x float> poison, <4 x i32> zeroinitializer
  %106 = fsub <4 x float> %103, %105
  %107 = fmul <4 x float> %106, splat (float 2.500000e-01)
  %108 = fmul <4 x float> %106, %106
  %109 = shufflevector <4 x float> %107, <4 x float> poison, <2 x i32> <i32 0, i32 1>
  %110 = shufflevector <4 x float> %107, <4 x float> poison, <2 x i32> <i32 2, i32 3>
  %111 = fadd <2 x float> %109, %110
  %112 = shufflevector <2 x float> %111, <2 x float> poison, <1 x i32> zeroinitializer
  %113 = shufflevector <2 x float> %111, <2 x float> poison, <1 x i32> <i32 1>
  %114 = fadd <1 x float> %112, %113
  %115 = shufflevector <4 x float> %108, <4 x float> poison, <2 x i32> <i32 0, i32 1>
  %116 = shufflevector <4 x float> %108, <4 x float> poison, <2 x i32> <i32 2, i32 3>
  %117 = fadd <2 x float> %115, %116
  %118 = shufflevector <2 x float> %117, <2 x float> poison, <1 x i32> zeroinitializer
  %119 = shufflevector <2 x float> %117, <2 x float> poison, <1 x i32> <i32 1>
  %120 = fadd <1 x float> %118, %119
  %121 = extractelement <1 x float> %114, i64 0
  %122 = extractelement <1 x float> %120, i64 0
  %123 = fmul float %122, 2.500000e-01
  %124 = fmul float %123, 8.750000e-01
  %125 = fmul float %121, %121
  %126 = fcmp oge float %124, %125
  %127 = fcmp one float %123, 0x7FF0000000000000
  %128 = and i1 %126, %127
  br i1 %128, label %150, label %129

129:                                              ; preds = %102
  %130 = fadd float %104, %121
  %131 = insertelement <4 x float> poison, float %130, i64 0
  %132 = shufflevector <4 x float> %131, <4 x float> poison, <4 x i32> zeroinitializer
  %133 = fsub <4 x float> %103, %132
  %134 = fmul <4 x float> %133, splat (float 2.500000e-01)
  %135 = fmul <4 x float> %133, %133
  %136 = shufflevector <4 x float> %134, <4 x float> poison, <2 x i32> <i32 0, i32 1>
  %137 = shufflevector <4 x float> %134, <4 x float> poison, <2 x i32> <i32 2, i32 3>
  %138 = fadd <2 x float> %136, %137
  %139 = shufflevector <2 x float> %138, <2 x float> poison, <1 x i32> zeroinitializer
  %140 = shufflevector <2 x float> %138, <2 x float> poison, <1 x i32> <i32 1>
  %141 = fadd <1 x float> %139, %140
  %142 = shufflevector <4 x float> %135, <4 x float> poison, <2 x i32> <i32 0, i32 1>
  %143 = shufflevector <4 x float> %135, <4 x float> poison, <2 x i32> <i32 2, i32 3>
  %144 = fadd <2 x float> %142, %143
  %145 = shufflevector <2 x float> %144, <2 x float> poison, <1 x i32> zeroinitializer
  %146 = shufflevector <2 x float> %144, <2 x float> poison, <1 x i32> <i32 1>
  %147 = fadd <1 x float> %145, %146
  %148 = extractelement <1 x float> %141, i64 0
  %149 = extractelement <1 x float> %147, i64 0
  br label %150

150:                                              ; preds = %129, %102
  %151 = phi float [ %148, %129 ], [ %121, %102 ]
  %152 = phi float [ %149, %129 ], [ %122, %102 ]
  %153 = phi float [ %130, %129 ], [ %104, %102 ]
  %154 = fadd float %153, %151
  %155 = fneg float %151
  %156 = fmul float %151, 4.000000e+00
  %157 = call float @llvm.fma.f32(float %155, float %156, float %152)
  %158 = call float @llvm.fabs.f32(float %157)
  %159 = fsub float %154, %153
  %160 = fsub float %151, %159
  %161 = fmul float %158, 2.500000e-01
  %162 = fadd float %161, 0x3EE4F8B580000000
  %163 = call float @llvm.sqrt.f32(float %162)
  %164 = fdiv float 1.000000e+00, %163
  %165 = fneg float %160
  %166 = fmul float %164, %165
  %167 = ptrtoint ptr %18 to i64
  %168 = and i64 %167, 12
  %169 = icmp eq i64 %168, 0
  br i1 %169, label %170, label %172

170:                                              ; preds = %150
  %171 = load <4 x float>, ptr %18, align 16, !invariant.load !1
  br label %184

172:                                              ; preds = %150
  %173 = load float, ptr %18, align 4, !invariant.load !1
  %174 = getelementptr inbounds nuw i8, ptr %18, i64 4
  %175 = load float, ptr %174, align 4, !invariant.load !1
  %176 = getelementptr inbounds nuw i8, ptr %18, i64 8
  %177 = load float, ptr %176, align 4, !invariant.load !1
  %178 = getelementptr inbounds nuw i8, ptr %18, i64 12
  %179 = load float, ptr %178, align 4, !invariant.load !1
  %180 = insertelement <4 x float> poison, float %173, i64 0
  %181 = insertelement <4 x float> %180, float %175, i64 1
  %182 = insertelement <4 x float> %181, float %177, i64 2
  %183 = insertelement <4 x float> %182, float %179, i64 3
  br label %184

184:                                              ; preds = %172, %170
  %185 = phi <4 x float> [ %183, %172 ], [ %171, %170 ]
  %186 = insertelement <4 x float> poison, float %154, i64 0
  %187 = shufflevector <4 x float> %186, <4 x float> poison, <4 x i32> zeroinitializer
  %188 = fsub <4 x float> %103, %187
  %189 = insertelement <4 x float> poison, float %164, i64 0
  %190 = shufflevector <4 x float> %189, <4 x float> poison, <4 x i32> zeroinitializer
  %191 = insertelement <4 x float> poison, float %166, i64 0
  %192 = shufflevector <4 x float> %191, <4 x float> poison, <4 x i32> zeroinitializer
  %193 = call <4 x float> @llvm.fma.v4f32(<4 x float> %188, <4 x float> %190, <4 x float> %192)
  %194 = fmul <4 x float> %193, %185
  %195 = insertelement <4 x float> poison, float %20, i64 0
  %196 = shufflevector <4 x float> %195, <4 x float> poison, <4 x i32> zeroinitializer
  %197 = fmul <4 x float> %194, %196
  %198 = ptrtoint ptr %22 to i64
  %199 = lshr i64 %198, 2
  %200 = mul i64 %36, %24
  %201 = add i64 %199, %200
  %202 = and i64 %201, 3
  %203 = icmp eq i64 %202, 0
  br i1 %203, label %204, label %206

204:                                              ; preds = %184
  %205 = getelementptr float, ptr %22, i64 %200
  store <4 x float> %197, ptr %205, align 16
  br label %common.ret

206:                                              ; preds = %184
  %.idx = shl nuw nsw i64 %26, 4
  %207 = getelementptr i8, ptr addrspacecast (ptr addrspace(3) @shared to ptr), i64 %.idx
  store <4 x float> %197, ptr %207, align 16
  %208 = and i32 %25, 31
  %209 = shl nuw i32 1, %208
  call void @llvm.nvvm.bar.warp.sync(i32 %209)
  %210 = load float, ptr %207, align 4
  %211 = getelementptr inbounds nuw float, ptr %22, i64 %200
  store float %210, ptr %211, align 4
  %212 = getelementptr inbounds nuw i8, ptr %207, i64 4
  %213 = load float, ptr %212, align 4
  %214 = getelementptr inbounds nuw i8, ptr %211, i64 4
  store float %213, ptr %214, align 4
  %215 = getelementptr inbounds nuw i8, ptr %207, i64 8
  %216 = load float, ptr %215, align 4
  %217 = getelementptr inbounds nuw i8, ptr %211, i64 8
  store float %216, ptr %217, align 4
  %218 = getelementptr inbounds nuw i8, ptr %207, i64 12
  %219 = load float, ptr %218, align 4
  %220 = getelementptr inbounds nuw i8, ptr %211, i64 12
  store float %219, ptr %220, align 4
  call void @llvm.nvvm.bar.warp.sync(i32 %209)
  br label %common.ret

common.ret:                                       ; preds = %225, %264, %204, %206, %4
  ret void

221:                                              ; preds = %53, %72
  %.in = phi i1 [ %50, %53 ], [ %69, %72 ]
  %222 = phi i64 [ %.mux2, %53 ], [ %.mux7, %72 ]
  %223 = zext i1 %.in to i64
  %224 = sub nuw nsw i64 4611686018427387904, %36
  br label %225

225:                                              ; preds = %241, %221
  %226 = getelementptr i8, ptr %1, i64 8
  %227 = load atomic i64, ptr %226 syncscope("device") acquire, align 8
  %228 = getelementptr i8, ptr %1, i64 16
  %229 = load atomic i64, ptr %228 syncscope("device") acquire, align 8
  %230 = getelementptr i8, ptr %1, i64 24
  %231 = load atomic i64, ptr %230 syncscope("device") acquire, align 8
  %232 = icmp eq i64 %227, 0
  %233 = icmp eq i64 %227, %3
  %234 = or i1 %232, %233
  %235 = icmp slt i64 %229, %224
  %236 = icmp eq i64 %224, %229
  %237 = icmp slt i64 %231, 4611686018427387904
  %238 = and i1 %236, %237
  %239 = or i1 %235, %238
  %240 = and i1 %234, %239
  br i1 %240, label %241, label %common.ret

241:                                              ; preds = %225
  %242 = cmpxchg ptr %1, i64 0, i64 1 syncscope("device") acquire monotonic, align 8
  %243 = extractvalue { i64, i1 } %242, 1
  br i1 %243, label %244, label %225

244:                                              ; preds = %241
  %245 = load atomic i64, ptr %226 syncscope("device") acquire, align 8
  %246 = load atomic i64, ptr %228 syncscope("device") acquire, align 8
  %247 = load atomic i64, ptr %230 syncscope("device") acquire, align 8
  %248 = icmp eq i64 %245, 0
  %249 = icmp eq i64 %245, %3
  %250 = or i1 %248, %249
  %251 = icmp slt i64 %246, %224
  %252 = icmp eq i64 %224, %246
  %253 = icmp slt i64 %247, 4611686018427387904
  %254 = and i1 %252, %253
  %255 = or i1 %251, %254
  %256 = and i1 %250, %255
  br i1 %256, label %257, label %264

257:                                              ; preds = %244
  store atomic i64 %3, ptr %226 syncscope("device") release, align 8
  store atomic i64 4611686018427387904, ptr %230 syncscope("device") release, align 8
  store atomic i64 %224, ptr %228 syncscope("device") release, align 8
  %258 = getelementptr i8, ptr %1, i64 48
  store i64 %36, ptr %258, align 8
  %259 = getelementptr i8, ptr %1, i64 56
  store i64 %223, ptr %259, align 8
  %260 = getelementptr i8, ptr %1, i64 64
  store i64 %222, ptr %260, align 8
  %261 = getelementptr i8, ptr %1, i64 72
  store i64 %16, ptr %261, align 8
  %262 = getelementptr i8, ptr %1, i64 32
  %263 = load ptr, ptr %262, align 8
  store i64 1, ptr %263, align 8
  br label %265

264:                                              ; preds = %265, %244
  store atomic i64 0, ptr %1 syncscope("device") release, align 8
  br label %common.ret

265:                                              ; preds = %265, %257
  %266 = phi i64 [ %272, %265 ], [ 0, %257 ]
  %267 = shl i64 %266, 3
  %268 = getelementptr i8, ptr @message, i64 %267
  %269 = load i64, ptr %268, align 8
  %270 = getelementptr i8, ptr %1, i64 %267
  %271 = getelementptr i8, ptr %270, i64 336
  store i64 %269, ptr %271, align 8
  %272 = add i64 %266, 1
  %273 = icmp eq i64 %269, 0
  br i1 %273, label %264, label %265
}

; Function Attrs: nocallback nofree nosync nounwind speculatable willreturn memory(none)
declare noundef range(i32 0, 1024) i32 @llvm.nvvm.read.ptx.sreg.tid.x() #1

; Function Attrs: nocallback nofree nosync nounwind speculatable willreturn memory(none)
declare noundef range(i32 0, 65535) i32 @llvm.nvvm.read.ptx.sreg.ctaid.y() #1

; Function Attrs: nocallback nofree nosync nounwind speculatable willreturn memory(none)
declare noundef range(i32 1, -2147483648) i32 @llvm.nvvm.read.ptx.sreg.nctaid.x() #1

; Function Attrs: nocallback nofree nosync nounwind speculatable willreturn memory(none)
declare noundef range(i32 0, 2147483647) i32 @llvm.nvvm.read.ptx.sreg.ctaid.x() #1

; Function Attrs: nocallback nocreateundeforpoison nofree nosync nounwind speculatable willreturn memory(none)
declare <4 x float> @llvm.fma.v4f32(<4 x float>, <4 x float>, <4 x float>) #2

; Function Attrs: nocallback nocreateundeforpoison nofree nosync nounwind speculatable willreturn memory(none)
declare float @llvm.fma.f32(float, float, float) #2

; Function Attrs: nocallback nocreateundeforpoison nofree nosync nounwind speculatable willreturn memory(none)
declare float @llvm.fabs.f32(float) #2

; Function Attrs: nocallback nocreateundeforpoison nofree nosync nounwind speculatable willreturn memory(none)
declare float @llvm.sqrt.f32(float) #2

; Function Attrs: convergent nocallback nounwind
declare void @llvm.nvvm.bar.warp.sync(i32) #3

attributes #0 = { "nvvm.maxntid"="128" "nvvm.minctasm"="2" }
attributes #1 = { nocallback nofree nosync nounwind speculatable willreturn memory(none) }
attributes #2 = { nocallback nocreateundeforpoison nofree nosync nounwind speculatable willreturn memory(none) }
attributes #3 = { convergent nocallback nounwind }

!llvm.module.flags = !{!0}

!0 = !{i32 2, !"Debug Info Version", i32 3}
!1 = !{}
!2 = !{!"branch_weights", i32 1048576, i32 1}
