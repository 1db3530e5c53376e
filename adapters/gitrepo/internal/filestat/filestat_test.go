package filestat

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/longhaul/longhaul/internal/testrig/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestAllDescribesEachPathWithoutFollowingLinks(t *testing.T) {
	dir := testenv.NewRepo(t, "folder/file", "x")
	dir.Symlink("link", "folder")
	stats := All(dir.Path, []string{"folder/file", "link", "folder", "gone/file", "folder/file/below"})
	assert.True(t, stats[0].IsFile())
	assert.True(t, stats[1].IsFile(), "a link to a directory")
	assert.True(t, stats[2].Found && !stats[2].IsFile())
	assert.True(t, stats[3].Missing)
	assert.True(t, stats[4].Missing)
	assert.Equal(t, []string{"link", "folder/file"}, FilesBelow(dir.Path, ""))
}
