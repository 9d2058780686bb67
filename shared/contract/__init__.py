"""What a backend is given, and what it must offer: kernels, layouts, uniforms, plans and devices."""
