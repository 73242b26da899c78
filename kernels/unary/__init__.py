"""The elementwise operators of XNNPACK's vunary benchmark."""
