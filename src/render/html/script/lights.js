/* What can be put in the light. A light is "KIND:KEY", as the address keeps it. Each kind gives its
 * `words`, and whether it `holds` a label; or nothing, for a key that the trace lacks. */
/* global foldedModules */
/* exported lightOf */

function moduleLight(trace, id, words, sameAs) {
  const isWithin = at => sameAs(at) === sameAs(id) ||
    (trace.modules[at].parent > 0 && isWithin(trace.modules[at].parent));
  return {words, holds: label => isWithin(label.module)};
}

const LIGHTS = new Map(Object.entries({
  category: (trace, id) => trace.categories[id] &&
    {words: trace.categories[id].name, holds: label => label.category === id},
  module: (trace, id) => trace.modules[id] &&
    moduleLight(trace, id, trace.modules[id].name, at => at),
  /* The module, and its like in the other layers. */
  modules: (trace, id) => trace.modules[id] &&
    moduleLight(trace, id, trace.modules[id].pattern, at => foldedModules(trace)[at]),
  line: (trace, id) => trace.labels[id] && {
    words: trace.labels[id].line,
    holds: ({line, file}) => line === trace.labels[id].line && file === trace.labels[id].file,
  },
  frame: (trace, id) => trace.frames[id] &&
    {words: trace.frames[id].name, holds: label => trace.stackOf(label).includes(trace.frames[id])},
  finding: (trace, _, kind) => {
    const finding = trace.findings.find(each => each.kind === kind);
    return finding && {words: finding.title, holds: label => label.findings.includes(finding)};
  },
}));

function lightOf(trace, light) {
  const [kind, key] = light.split(":");
  return LIGHTS.has(kind) && LIGHTS.get(kind)(trace, Number(key), key);
}
