package longhaul_test

import (
	"go/build"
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
		t.Run(name, func(t *testing.T) { checkImports(t, name, append(allowed, name), map[string]bool{}) })
	}
}

func checkImports(t *testing.T, dir string, allowed []string, seen map[string]bool) {
	pkg, err := build.ImportDir(dir, 0)
	require.NoError(t, err)
	for _, path := range pkg.Imports {
		local, ours := strings.CutPrefix(path, module)
		top, _, _ := strings.Cut(local, "/")
		switch {
		case !ours:
			assert.True(t, !strings.Contains(top, ".") || strings.HasPrefix(path, "golang.org/x/text/"), "%s imports the third-party package %s", dir, path)
			assert.NotContains(t, []string{"os", "net", "syscall"}, top, "%s imports %s", dir, path)
		case !seen[local]:
			seen[local] = true
			assert.Contains(t, append(allowed, "internal"), top, "%s imports %s", dir, local)
			checkImports(t, local, allowed, seen)
		}
	}
}
