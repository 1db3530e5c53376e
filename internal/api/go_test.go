package api

import (
	"encoding/json"
	"fmt"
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

	"github.com/longhaul/longhaul/inject"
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

func TestGo(t *testing.T) {
	compiled := list(t, "-export", "-deps", module+"/...")
	load := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) {
		return os.Open(compiled[slices.IndexFunc(compiled, func(p listed) bool { return p.ImportPath == path })].Export)
	})
	var features []string
	for _, p := range importable(t) {
		pkg, err := load.Import(p.ImportPath)
		require.NoError(t, err)
		for _, feature := range (surface{pkg}).features() {
			features = append(features, strings.TrimPrefix(p.ImportPath, module+"/")+": "+feature)
		}
	}
	assert.NotContains(t, strings.Join(features, "\n"), "internal/", "no program can name an internal type")
	Check(t, "go.txt", features)
}

// A surface is what one package exports.
type surface struct{ *types.Package }

func (s surface) features() (lines []string) {
	for _, name := range s.Scope().Names() {
		if !token.IsExported(name) {
			continue
		}
		switch o := s.Scope().Lookup(name).(type) {
		case *types.Const:
			lines = append(lines, fmt.Sprintf("const %s %s = %s", name, s.spell(o.Type()), o.Val().ExactString()))
		case *types.Var:
			lines = append(lines, fmt.Sprintf("var %s %s", name, s.spell(o.Type())))
		case *types.Func:
			lines = append(lines, "func "+s.signature(o))
		case *types.TypeName:
			lines = slices.Concat(lines, s.shape(o), s.methods(o))
		}
	}
	return lines
}

func (s surface) shape(o *types.TypeName) []string {
	prefix := "type " + o.Name() + " "
	switch underlying := o.Type().Underlying().(type) {
	case *types.Struct:
		lines := []string{prefix + "struct"}
		if types.Comparable(underlying) && strings.HasSuffix(o.Name(), "ID") { // others may gain fields of any type
			lines = append(lines, prefix+"is comparable")
		}
		for i := range underlying.NumFields() {
			if f := underlying.Field(i); f.Embedded() && f.Exported() {
				lines = append(lines, prefix+"embeds "+s.spell(f.Type()))
			} else if f.Exported() {
				lines = append(lines, strings.TrimSpace(fmt.Sprint(prefix, "field ", f.Name(), " ", s.spell(f.Type()), " ", underlying.Tag(i))))
			}
		}
		return lines
	case *types.Interface:
		// A new method would break every adapter, so it must change a line.
		var names []string
		for m := range underlying.Methods() {
			names = append(names, m.Name())
		}
		return []string{prefix + "interface { " + strings.Join(names, ", ") + " }"}
	default:
		return []string{prefix + s.spell(underlying)}
	}
}

func (s surface) methods(o *types.TypeName) (lines []string) {
	ofValue := types.NewMethodSet(o.Type())
	for receiver, set := range map[string]*types.MethodSet{"": ofValue, "*": types.NewMethodSet(types.NewPointer(o.Type()))} {
		for m := range set.Methods() {
			fn := m.Obj().(*types.Func)
			if fn.Exported() && (set == ofValue || ofValue.Lookup(nil, fn.Name()) == nil) {
				lines = append(lines, fmt.Sprintf("type %s method (%s%[1]s) %[3]s", o.Name(), receiver, s.signature(fn)))
			}
		}
	}
	return lines
}

func (s surface) signature(fn *types.Func) string {
	return fn.Name() + strings.TrimPrefix(s.spell(fn.Type()), "func")
}

// spell leaves out the names of parameters, on which no program depends.
func (s surface) spell(t types.Type) string {
	unnamed := func(tuple *types.Tuple) *types.Tuple {
		var vars []*types.Var
		for v := range tuple.Variables() {
			vars = append(vars, types.NewParam(token.NoPos, nil, "", v.Type()))
		}
		return types.NewTuple(vars...)
	}
	if sig, ok := t.(*types.Signature); ok {
		t = types.NewSignatureType(nil, nil, nil, unnamed(sig.Params()), unnamed(sig.Results()), sig.Variadic())
	}
	return strings.ReplaceAll(types.TypeString(t, types.RelativeTo(s.Package)), module+"/", "")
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
		assert.True(t, slices.ContainsFunc(examples, func(e *doc.Example) bool { return e.Output != "" }), "%s has no example with output", p.ImportPath)
	}
}

// Programs may compare a Turn, or key a map by one, as they could in the first release.
var _ map[inject.Turn]bool
