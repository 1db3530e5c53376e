package task

import (
	"context"
	"slices"
	"strings"

	"github.com/longhaul/longhaul/task/repo"
)

// A fileList holds the files of a commit or tree, in byte order of path.
type fileList []repo.File

func listFiles(ctx context.Context, checkout Repo, id string) (fileList, error) {
	return checkout.List(ctx, id)
}

// at returns the file at a path. It has no ID if there is none.
func (l fileList) at(name string) repo.File {
	if i, found := slices.BinarySearchFunc(l, name, func(f repo.File, name string) int { return strings.Compare(f.Path, name) }); found {
		return l[i]
	}
	return repo.File{Path: name}
}

func (l fileList) paths() []string { return convert(l, func(f repo.File) string { return f.Path }) }

// maxSourceSize is the size above which a file is not read to find what has changed in it.
const maxSourceSize = 8 << 20

// readFiles returns the content of each of files that has an ID.
func readFiles(ctx context.Context, checkout Repo, files []repo.File) (map[repo.File][]byte, error) {
	content := map[repo.File][]byte{}
	files = without(files, func(f repo.File) bool { return f.ID == "" })
	if len(files) == 0 {
		return content, nil
	}
	return content, checkout.Read(ctx, files, maxSourceSize, func(c repo.Content) {
		content[c.File] = slices.Clone(c.Data)
		if c.Data == nil { // A link or a very large file is told from others by its ID.
			content[c.File] = []byte("\x00" + c.ID)
		}
	})
}
