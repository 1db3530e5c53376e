package gitrepo

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/object"

	"github.com/longhaul/longhaul/adapters/policyfile"
	"github.com/longhaul/longhaul/internal/pure/clip"
	"github.com/longhaul/longhaul/task"
)

// Policy implements [task.Repo].
func (r *repo) Policy(ctx context.Context, commit string) (*task.Policy, error) {
	e, err := r.engine()
	if err := errors.Join(err, checkIDs(commit)); err != nil {
		return nil, err
	}
	data, mode, err := e.readFile(ctx, commit, task.PolicyFile, policyfile.MaxSize+1)
	switch {
	case err != nil || mode == "":
		return nil, err
	case !strings.HasPrefix(mode, "100"):
		return nil, task.Errorf(task.ErrInvalid, "%s is a link or a directory, whose content could change unseen; commit it as a plain file", task.PolicyFile)
	}
	file, err := policyfile.Parse(data)
	if err != nil {
		return nil, task.Errorf(task.ErrInvalid, "%w; correct that in %s, and commit it", err, r.dir)
	}
	return &file.Policy, nil
}

func (c cli) readFile(ctx context.Context, commit, name string, limit int) (data []byte, mode string, err error) {
	entry, err := c.git.run(ctx, "ls-tree", commit, "--", name)
	fields := strings.Fields(entry) // mode type id name
	if err != nil || len(fields) == 0 {
		return nil, "", err
	}
	if fields[1] != "blob" {
		return nil, fields[0], nil
	}
	start := clip.New(limit, 0)
	err = c.git.stream(ctx, start, "cat-file", "blob", fields[2])
	return start.Start(), fields[0], err
}

func (p pure) readFile(_ context.Context, commit, name string, limit int) (data []byte, mode string, err error) {
	tree, err := p.tree(commit)
	if err != nil {
		return nil, "", err
	}
	i := slices.IndexFunc(tree.Entries, func(e object.TreeEntry) bool { return e.Name == name })
	if i < 0 {
		return nil, "", nil
	}
	mode = strings.TrimPrefix(tree.Entries[i].Mode.String(), "0")
	if !tree.Entries[i].Mode.IsFile() {
		return nil, mode, nil
	}
	file, err := tree.TreeEntryFile(&tree.Entries[i])
	if err != nil {
		return nil, "", err
	}
	content, err := file.Reader()
	if err != nil {
		return nil, "", err
	}
	defer content.Close()
	data, err = io.ReadAll(io.LimitReader(content, int64(limit)))
	return data, mode, err
}
