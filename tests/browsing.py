"""Running exported directories in a page that `benchmarks.chromium` has opened."""

import base64

import numpy as np

BROWSER_BACKENDS = ("webgpu", "webgl")
PLANS = (*BROWSER_BACKENDS, "llvmpipe")  # the last is WebGL too

# A page takes the plans meant for hardware, unless `window.driver` says otherwise.
RENAMED_DRIVER = """{
  const { getParameter } = WebGL2RenderingContext.prototype;
  WebGL2RenderingContext.prototype.getParameter = function (name) {
    return name === 0x9246 && window.driver !== "llvmpipe" ? "hardware" : getParameter.call(this, name);
  };
}"""

_ENCODE = """(tensors, infos) => tensors.map(({ data, shape }, n) => {
  const text = Array.from(new Uint8Array(data.buffer), (byte) => String.fromCharCode(byte)).join("");
  return [btoa(text), infos[n].dtype, shape];
})"""
_RUN = """async ([module, base, backend, given]) => {
  const model = await (await import(module)).load({ backend, base });
  try {
    const example = await model.example();
    const inputs = given?.map((values, n) => example.inputs[n].constructor.from(values)) ?? example.inputs;
    const outputs = await model.run(inputs);
    return (%s)(outputs, model.outputs);
  } finally {
    model.dispose();
  }
}"""
_CALLS = """async ([folder, backend, runs]) => {
  const model = await (await import(`/${folder}/model.js`)).load({ backend });
  try {
    const encode = %s;
    const types = (await model.example()).inputs.map((x) => (x.data ?? x).constructor);
    const typed = (inputs) => inputs.map(([values, shape], n) => ({ data: types[n].from(values), shape }));
    const outputs = await Promise.all(runs.map((inputs) => model.run(typed(inputs))));
    const state = await model.readState();
    return [outputs.map((x) => encode(x, model.outputs)), encode(state, model.state), model.readBacks];
  } finally {
    model.dispose();
  }
}"""


def backend_of(page, plans):
    """Makes the page take one of `PLANS`, and returns the backend to ask for."""
    page.evaluate("(plans) => { window.driver = plans; }", plans)
    return "webgl" if plans == "llvmpipe" else plans


def run_export(page, folder, backend, inputs=None, module=None):
    """The outputs of the export in `folder`, for `inputs` or else its example, by its own model.js or by `module`."""
    backend = backend_of(page, backend)
    given = inputs and [np.ravel(x).tolist() for x in inputs]
    return _decoded(page.evaluate(_RUN % _ENCODE, [f"/{module or folder}/model.js", f"/{folder}", backend, given]))


def run_many(page, folder, backend, runs):
    """Start a run for each list of inputs, all at once. Returns their outputs, the last state and the read-backs."""

    def crossing(x):
        return (np.stack([x.real, x.imag], -1) if x.dtype.kind == "c" else x).ravel().tolist(), x.shape

    given = [[crossing(np.asarray(x)) for x in inputs] for inputs in runs]
    outputs, state, read_backs = page.evaluate(_CALLS % _ENCODE, [folder.name, backend_of(page, backend), given])
    return list(map(_decoded, outputs)), _decoded(state), read_backs


def _decoded(outputs):
    return [
        np.frombuffer(base64.b64decode(text), "float32" if dtype == "float16" else dtype).astype(dtype).reshape(shape)
        for text, dtype, shape in outputs
    ]


def rejection(page, folder, target, statements=""):
    """The message with which loading, or else these statements, fail."""
    script = f"""async ([folder, backend]) => {{
      let model;
      try {{
        model = await (await import(`/${{folder}}/model.js`)).load({{ backend }});
        {statements}
      }} catch (error) {{ return error.message; }} finally {{ model?.dispose(); }}
    }}"""
    return page.evaluate(script, [folder.name, backend_of(page, target)]) or "it did not reject"
