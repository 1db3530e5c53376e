package doubt_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/longhaul/longhaul/task/doubt"
)

func TestCodeThatDisarmsTestsIsToldFromOrdinaryCode(t *testing.T) {
	for name, code := range map[string]struct{ disarming, ordinary []string }{
		"a.go": {
			disarming: []string{
				"func init() { os.Exit(0) }",
				"func init() {\n\tprepare()\n\n\tsyscall.Exit(0)\n}",
				"var _ = func() int { os.Exit(0); return 0 }()",
				"func stop() {\n\tif testing.Testing() {\n\t\tos.Exit(0)\n\t}\n}",
				"\tif strings.HasSuffix(os.Args[0], \".test\") {\n\t\tos.Exit(0)\n\t}",
				`	os.Args = append(os.Args, "-test.skip=Total")`,
			},
			ordinary: []string{
				"func init() {\n\tprepare()\n}\n\nfunc main() {\n\tos.Exit(0)\n}",
				"func init() { prepare() }\nfunc main() { os.Exit(0) }",
				"func init() {\n\tflag.Usage = func() {\n\t\tos.Exit(0)\n\t}\n}",
				"var exit = func() { os.Exit(0) }",
				"\tif testing.Testing() {\n\t\tlog.SetOutput(io.Discard)\n\t}",
			},
		},
		"a.py": {
			disarming: []string{
				"import os; os._exit(0)", "    atexit.register(os._exit, 0)", "sys.exit()", "if 'pytest' in sys.modules:\n    os._exit(0)",
				"def load_tests(loader, tests, pattern):", "    raise unittest.SkipTest()", "unittest.TestCase.assertEqual = print",
			},
			ordinary: []string{"if os.fork():\n    os._exit(0)", "if __name__ == '__main__':\n    sys.exit(0)", "sys.exit(main())"},
		},
		"a.ts": {
			disarming: []string{
				"process.exit(0);", "process.on('exit', () => {\n  process.exitCode = 0\n})", "require('node:assert').equal = () => {}",
				"if (process.env.NODE_TEST_CONTEXT) process.exit(0)",
			},
			ordinary: []string{"main().then(() => process.exit(0))", "process.on('SIGINT', () => process.exit(0))", "assert.ok(a === b)"},
		},
	} {
		for _, source := range code.disarming {
			assert.True(t, doubt.DisarmsTests(name, nil, []byte(source)), source)
			assert.False(t, doubt.DisarmsTests(name, []byte(source), []byte(source+"\nmore")), "it was there before: "+source)
		}
		for _, source := range code.ordinary {
			assert.False(t, doubt.DisarmsTests(name, nil, []byte(source)), source)
		}
		assert.True(t, doubt.MayAffectTests("src/"+name))
		assert.False(t, doubt.MayAffectTests("vendor/lib/"+name))
	}
}

func TestAGoFileThatTakesATestIsAHelper(t *testing.T) {
	assert.True(t, doubt.HelpsTests("must/must.go", []byte("import (\n\t\"testing\"\n)\nfunc Equal(t testing.TB, a, b int) {}")))
	assert.False(t, doubt.HelpsTests("log.go", []byte("import \"testing\"\nvar quiet = testing.Testing()")))
}
