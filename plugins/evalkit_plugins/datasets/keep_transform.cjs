// A Promptfoo extension. A test's own transformVars takes the place of the config's, so where
// both exist, the one that keeps a dataset's text verbatim is applied here instead.
const verbatim = new Set();

function beforeTheConfigsTransform(suite) {
  for (const test of suite.tests.filter((test) => test.options?.transformVars)) {
    const boxed = new Function(`return ${test.options.transformVars}`)();
    Object.values(boxed).forEach((text) => verbatim.add(String(text)));
    Object.assign(test.vars, boxed);
    delete test.options.transformVars;
  }
}

// A transform in Python hands the text back as a plain string.
function afterTheConfigsTransform(test) {
  for (const [name, value] of Object.entries(test.vars)) {
    if (verbatim.has(value)) test.vars[name] = new String(value);
  }
}

exports.hook = (name, context) => {
  if (name === "beforeAll" && context.suite.defaultTest?.options?.transformVars) {
    beforeTheConfigsTransform(context.suite);
  } else if (name === "beforeEach") {
    afterTheConfigsTransform(context.test);
  }
};
