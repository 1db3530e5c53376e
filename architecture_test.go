package longhaul_test

import (
	"go/build"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const module = "github.com/longhaul/longhaul/"

// domain maps each domain package to the others that it may import.
var domain = map[string][]string{
	"methodology": nil,
	"rules":       nil,
	"task":        {"methodology", "rules"},
	"inject":      {"task", "methodology", "rules"},
	"orchestrate": {"task", "bridge", "methodology", "rules"},
	"bridge":      nil,
	"workflow":    nil,
}

func TestDomainPackagesArePure(t *testing.T) {
	for name, allowed := range domain {
		t.Run(name, func(t *testing.T) {
			checkImports(t, name, append(allowed, name, "internal/pure", "internal/format"), map[string]bool{})
		})
	}
}

func checkImports(t *testing.T, dir string, allowed []string, seen map[string]bool) {
	pkg, err := build.ImportDir(dir, 0)
	require.NoError(t, err)
	for _, imported := range pkg.Imports {
		local, ours := strings.CutPrefix(imported, module)
		top, _, _ := strings.Cut(local, "/")
		switch {
		case within("golang.org/x/text")(imported):
		case !ours:
			assert.NotContains(t, top, ".", "%s imports the third-party package %s", dir, imported)
			assert.NotContains(t, []string{"os", "net", "syscall"}, top, "%s imports %s", dir, imported)
		case !seen[local]:
			seen[local] = true
			assert.True(t, isUnder(local, allowed), "%s imports %s", dir, local)
			checkImports(t, local, allowed, seen)
		}
	}
}

func within(dir string) func(string) bool {
	return func(pkg string) bool { return pkg == dir || strings.HasPrefix(pkg, dir+"/") }
}

func isUnder(pkg string, dirs []string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return within(dir)(pkg) })
}

// layers runs from the bottom up. A package imports only its own layer and those below.
var layers = [][]string{
	{"internal/pure"},
	{"internal/system"},
	{"internal/format"},
	{"methodology", "rules", "task", "inject", "orchestrate", "bridge", "workflow"},
	{"adapters"},
	{"examples"},
	{"internal/testrig"},
	{"internal/test", "internal/api"},
}

func layerOf(pkg string) int {
	return slices.IndexFunc(layers, func(dirs []string) bool { return isUnder(pkg, dirs) })
}

func TestImportsRunOneWay(t *testing.T) {
	packages := 0
	require.NoError(t, fs.WalkDir(os.DirFS("."), ".", func(dir string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() || dir == "." {
			return err
		}
		if path.Base(dir) == "testdata" || strings.HasPrefix(path.Base(dir), ".") {
			return fs.SkipDir
		}
		pkg, _ := build.ImportDir(dir, 0) // a directory with no Go files has no name
		if pkg.Name == "" {
			return nil
		}
		packages++
		assert.GreaterOrEqual(t, layerOf(dir), 0, "%s is in no layer", dir)
		for _, imported := range pkg.Imports {
			if local, ours := strings.CutPrefix(imported, module); ours {
				assert.LessOrEqual(t, layerOf(local), layerOf(dir), "%s imports %s, which is above it", dir, local)
			}
		}
		return nil
	}))
	assert.Greater(t, packages, 50)
}
