// Twinshade's runtime. It replays the plans that `ts.export` wrote, and knows no op.

/** @param {URL} url */
async function request(url) {
  // Revalidating keeps the files of an earlier export from mixing with this one's.
  const response = await fetch(url, { cache: "no-cache" }).catch((cause) => {
    throw new Error(`cannot fetch ${url}; serve the directory over HTTP`, { cause });
  });
  if (!response.ok) throw new Error(`${url} is missing (HTTP ${response.status})`);
  return response;
}

/** @param {URL} url */
export async function fetchJson(url) {
  return (await request(url)).json().catch((cause) => {
    throw new Error(`${url} is truncated or damaged`, { cause });
  });
}

/** @param {URL} url @param {number} total @param {(done: number) => void} [onBytes] */
export async function fetchBytes(url, total, onBytes) {
  const reader = (await request(url)).body?.getReader();
  const bytes = new Uint8Array(total);
  let done = 0;
  for (;;) {
    const chunk = (await reader?.read().catch(() => null))?.value;
    if (!chunk) break;
    done += chunk.length;
    if (done > total) continue;
    bytes.set(chunk, done - chunk.length);
    onBytes?.(done);
  }
  if (done !== total) throw new Error(`${url} is truncated or damaged: it has ${done} bytes, not ${total}`);
  return bytes;
}

/** @param {Uint8Array} bytes @param {number} multiple */
export function padded(bytes, multiple) {
  if (bytes.length % multiple === 0) return bytes;
  const copy = new Uint8Array(Math.ceil(bytes.length / multiple) * multiple);
  copy.set(bytes);
  return copy;
}

/** @param {Record<string, number>} limits @param {(name: string) => number} offered */
export function checkLimits(limits, offered) {
  for (const [name, needed] of Object.entries(limits)) {
    if (!(offered(name) >= needed)) throw new Error(`the model needs ${name} ${needed}, but it is ${offered(name)}`);
  }
}
