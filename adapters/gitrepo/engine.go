package gitrepo

import (
	"cmp"
	"context"

	"github.com/longhaul/longhaul/adapters/gitrepo/internal/gogit"
	"github.com/longhaul/longhaul/adapters/gitrepo/internal/snapshot"
	"github.com/longhaul/longhaul/task/repo"
)

// A reader reads refs and commits. Its methods are those of [task.Repo].
type reader interface {
	Head(ctx context.Context) (repo.Head, error)
	Tip(ctx context.Context, branch string) (string, error)
	Log(ctx context.Context, from string, limit int) ([]repo.Commit, error)
}

// An engine is one of the two ways to work on a repository: a [snapshot.Scanner], which uses the git program, or a
// [gogit.Repo]. The Scanner's methods have the contracts.
type engine interface {
	reader
	snapshot.Rules
	snapshot.Blobs

	Contains(ctx context.Context, tip, commit string) (bool, error)
	Diff(ctx context.Context, from, to string) ([]repo.Change, error)
	Paths(ctx context.Context, id string) ([]string, error)
	Files(ctx context.Context, id string) ([]repo.File, error)
	Introduced(ctx context.Context, tips, known []string) ([]repo.File, error)
	ReadFile(ctx context.Context, commit, name string, limit int) (data []byte, mode string, err error)
	Export(ctx context.Context, commit, dir string) error

	Snapshot(ctx context.Context, omit []repo.File) (repo.Snapshot, error)
	Preview(ctx context.Context, base string, omit []repo.File) (repo.Preview, error)
	IgnoredFiles(ctx context.Context) ([]string, error)

	StoreFiles(ctx context.Context, files []repo.File) (string, error)
	CheckCommittable(ctx context.Context, tree string, concludingMerge bool) error
	Commit(ctx context.Context, c repo.Commit) (repo.Commit, error)
	Prepare(ctx context.Context, c repo.Commit) (repo.Commit, error)
	AfterCommit(ctx context.Context) bool
	SetBranch(ctx context.Context, branch, from, to string) error
	SetHead(ctx context.Context, branch string) error
	ResetIndex(ctx context.Context) error
}

func (r *repository) hasProgram() bool { return r.at.Pool.Git.Path != "" }

// engine opens the repository with the git program if that is installed, and otherwise with go-git.
func (r *repository) engine() (engine, error) {
	if r.hasProgram() {
		return r.scanner()
	}
	return r.goGit()
}

func (r *repository) scanner() (snapshot.Scanner, error) {
	opened, err := r.at.Open()
	return snapshot.Scanner{Repo: opened, Memo: &r.memo}, err
}

func (r *repository) goGit() (gogit.Repo, error) {
	l, err := r.at.Locate()
	if err != nil {
		return gogit.Repo{}, err
	}
	return gogit.Open(l)
}

// reader prefers go-git for a task's own repository, which it reads correctly and without starting a process.
func (r *repository) reader() (reader, error) {
	if r.at.TaskID != "" {
		if opened, err := r.goGit(); err == nil {
			return opened, nil
		}
	}
	return r.engine()
}

// initIn makes an empty repository in dir. It prefers the git program, which probes the file system for modes, links
// and case.
//
// The hash function is that of the task's remote, or else SHA-1, which every forge and go-git can read. This machine's
// default does not count.
func (r *repository) initIn(ctx context.Context, dir string) error {
	if !r.hasProgram() {
		return gogit.Init(dir)
	}
	var hash string
	if r.remote != nil {
		hash = r.remote.remotes.Hash(ctx, r.at.TaskID)
	}
	return r.at.Pool.Git.Init(ctx, dir, cmp.Or(hash, "sha1"))
}
