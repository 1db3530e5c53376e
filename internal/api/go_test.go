package api

import (
	"encoding/json"
	"go/doc"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const module = "github.com/longhaul/longhaul"

// A listed package is what go list says of one.
type listed struct {
	ImportPath, Name, Dir, Doc, Export string
	XTestGoFiles                       []string
}

func list(t *testing.T, args ...string) (all []listed) {
	cmd := exec.Command("go", append([]string{"list", "-json=ImportPath,Name,Dir,Doc,Export,XTestGoFiles"}, args...)...)
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	require.NoError(t, err)
	for decoder := json.NewDecoder(strings.NewReader(string(out))); decoder.More(); {
		all = append(all, listed{})
		require.NoError(t, decoder.Decode(&all[len(all)-1]))
	}
	return all
}

// importable returns our packages that another module can import.
func importable(t *testing.T) []listed {
	return slices.DeleteFunc(list(t, module+"/..."), func(p listed) bool {
		return p.Name == "main" || strings.Contains(p.ImportPath, "/internal/")
	})
}

// compiled returns a function that gives the types of every package with a name: ours, and those that they import.
func compiled(t *testing.T) func(name string) []*types.Package {
	all := list(t, "-export", "-deps", module+"/...")
	load := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) {
		return os.Open(all[slices.IndexFunc(all, func(p listed) bool { return p.ImportPath == path })].Export)
	})
	return func(name string) (packages []*types.Package) {
		for _, p := range all {
			if p.Name == name {
				pkg, err := load.Import(p.ImportPath)
				require.NoError(t, err)
				packages = append(packages, pkg)
			}
		}
		return packages
	}
}

// exportedPackages returns the types of the packages that another module can import.
func exportedPackages(t *testing.T, named func(string) []*types.Package) (packages []*types.Package) {
	for _, p := range importable(t) {
		packages = append(packages, slices.DeleteFunc(named(p.Name), func(pkg *types.Package) bool { return pkg.Path() != p.ImportPath })...)
	}
	return packages
}

func TestNoExportedNameNeedsAnInternalType(t *testing.T) {
	for _, pkg := range exportedPackages(t, compiled(t)) {
		for _, name := range slices.DeleteFunc(pkg.Scope().Names(), func(name string) bool { return !token.IsExported(name) }) {
			for _, part := range partsOf(pkg.Scope().Lookup(name)) {
				assert.NotContains(t, types.TypeString(part, nil), "/internal/", "%s.%s", pkg.Name(), name)
			}
		}
	}
}

// partsOf returns the types that a program meets when it uses o: for a type, those of its exported fields and methods.
func partsOf(o types.Object) (parts []types.Type) {
	if _, isType := o.(*types.TypeName); !isType {
		return []types.Type{o.Type()}
	}
	switch underlying := o.Type().Underlying().(type) {
	case *types.Struct:
		for field := range underlying.Fields() {
			if field.Exported() {
				parts = append(parts, field.Type())
			}
		}
	default:
		parts = append(parts, underlying)
	}
	for m := range types.NewMethodSet(types.NewPointer(o.Type())).Methods() {
		if m.Obj().Exported() {
			parts = append(parts, m.Type())
		}
	}
	return parts
}

func TestEveryPackageHasAnOverviewAndAnExampleThatRuns(t *testing.T) {
	for _, p := range importable(t) {
		assert.True(t, strings.HasPrefix(p.Doc, "Package "+p.Name+" "), "%s has no overview", p.ImportPath)
		var examples []*doc.Example
		for _, name := range p.XTestGoFiles {
			file, err := parser.ParseFile(token.NewFileSet(), filepath.Join(p.Dir, name), nil, parser.ParseComments)
			require.NoError(t, err)
			examples = append(examples, doc.Examples(file)...)
		}
		assert.True(t, slices.ContainsFunc(examples, func(e *doc.Example) bool {
			return e.Output != ""
		}), "%s has no example with output", p.ImportPath)
	}
}
