"""Running exported directories in a page that `benchmarks.chromium` has opened."""

import base64

import numpy as np

BROWSER_BACKENDS = ("webgpu", "webgl")

_RUN = """async ([module, base, backend, given]) => {
  const model = await (await import(module)).load({ backend, base });
  try {
    const example = await model.example();
    const inputs = given?.map((values, n) => example.inputs[n].constructor.from(values)) ?? example.inputs;
    const outputs = await model.run(inputs);
    const encode = (data) => btoa(Array.from(new Uint8Array(data.buffer), (n) => String.fromCharCode(n)).join(""));
    return outputs.map(({ data, shape }, n) => [encode(data), model.outputs[n].dtype, shape]);
  } finally {
    model.dispose();
  }
}"""


def run_export(page, folder, backend, inputs=None, module=None):
    """The outputs of the export in `folder`, for `inputs` or else its example, by its own model.js or by `module`."""
    given = inputs and [np.ravel(x).tolist() for x in inputs]
    outputs = page.evaluate(_RUN, [f"/{module or folder}/model.js", f"/{folder}", backend, given])
    return [
        np.frombuffer(base64.b64decode(text), "float32" if dtype == "float16" else dtype).astype(dtype).reshape(shape)
        for text, dtype, shape in outputs
    ]
