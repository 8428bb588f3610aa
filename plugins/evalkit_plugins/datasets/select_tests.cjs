// A Promptfoo extension. It numbers the tests, so that each row says which one it came from, and
// in a re-run keeps only those in the file that EVALKIT_TESTS names. Promptfoo's own filters
// cannot do that: they need a description, metadata or a single range.
const { readFileSync } = require("node:fs");

function number(suite) {
  let count = 0;
  const numbered = (test) => ({ ...test, evalkitTest: count++ });
  suite.tests = suite.tests?.map(numbered);
  // A scenario's settings share its tests, so each gets a scenario of its own.
  suite.scenarios = suite.scenarios?.flatMap((scenario) =>
    scenario.config.map((settings) => ({
      ...scenario,
      config: [settings],
      tests: (scenario.tests ?? [{}]).map(numbered),
    })),
  );
}

// A list of texts as a var stands for one case each.
function narrowVars(test, wanted) {
  const narrowed = Object.entries(test.vars ?? {}).map(([name, value]) => {
    const values = wanted.vars.map((vars) => vars[name]);
    const isKnown = Array.isArray(value) && values.every((each) => value.includes(each));
    return [name, isKnown ? [...new Set(values)] : value];
  });
  test.vars = Object.fromEntries(narrowed);
}

function narrowColumns(test, wanted, suite) {
  const known = {
    providers: suite.providers.map((provider) => provider.label || provider.id()),
    prompts: suite.prompts.map((prompt) => prompt.label),
  };
  for (const [kind, names] of Object.entries(known)) {
    if (wanted[kind]?.every((name) => names.includes(name))) test[kind] = wanted[kind];
  }
}

function select(suite, selection) {
  const lists = [suite, ...(suite.scenarios ?? [])].filter((list) => list.tests);
  const settings = (suite.scenarios ?? []).flatMap((scenario) => scenario.config);
  const all = [suite.defaultTest, ...settings, ...lists.flatMap((list) => list.tests)];
  for (const test of all) delete test?.options?.repeat;

  // A test that builds on earlier ones needs them to be run too.
  const last = Math.max(...Object.keys(selection));
  const isChained =
    all.some((test) => test?.options?.storeOutputAs) ||
    suite.prompts.some((prompt) => String(prompt.raw).includes("_conversation"));
  for (const list of lists) {
    list.tests = list.tests.filter(({ evalkitTest: n }) => (isChained ? n <= last : n in selection));
    for (const test of isChained ? [] : list.tests) {
      narrowVars(test, selection[test.evalkitTest]);
      narrowColumns(test, selection[test.evalkitTest], suite);
    }
  }
}

exports.hook = (name, { suite }) => {
  if (name !== "beforeAll") return;
  number(suite);
  const file = process.env.EVALKIT_TESTS;
  if (file) select(suite, JSON.parse(readFileSync(file, "utf8")));
};
