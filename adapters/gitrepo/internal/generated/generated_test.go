package generated

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"go.uber.org/zap"

	"github.com/longhaul/longhaul/adapters/gitrepo/internal/filestat"
	"github.com/longhaul/longhaul/internal/testrig/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestOnlyNewAndUneditedFilesCountAsGenerated(t *testing.T) {
	dir := testenv.NewRepo(t, "work", "old")
	dir.Write(".git/"+Marker, "{}")
	done := Watch(t.Context(), dir.Path, zap.NewNop())
	names := []string{"built", "edited", "work"}
	for _, name := range names {
		dir.Write(name, "from a command")
	}
	done()
	dir.Write("edited", "from a person!")
	files, stats := Read(dir.Join(".git")), filestat.All(dir.Path, names)
	for i, name := range names {
		assert.Equal(t, name == "built", files.Has(name, stats[i]), name)
	}
}

func TestACheckoutOfSomeoneElsesGetsNoRecord(t *testing.T) {
	dir := testenv.NewRepo(t)
	done := Watch(t.Context(), dir.Path, zap.NewNop())
	dir.Write("built", "")
	done()
	assert.False(t, dir.Exists(".git/"+FileName))
}
