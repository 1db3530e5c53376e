// Package generated records which files in a worktree were made by setup, a check, a hook or .worktreeinclude. When
// the worktree is removed, only those may be deleted without a copy. Call [Watch] around commands, and [Read] before a
// removal.
package generated

import (
	"context"
	"encoding/binary"
	"hash/fnv"
	"maps"
	"os"
	"path/filepath"
	"time"

	"go.uber.org/zap"

	"github.com/longhaul/longhaul/adapters/gitrepo/internal/filestat"
	"github.com/longhaul/longhaul/internal/system/durable"
	"github.com/longhaul/longhaul/internal/system/gitenv"
)

// Marker is the file, in a git directory, that shows a worktree to be one that Longhaul made and may remove.
const Marker = "longhaul.json"

// FileName is the file, in a worktree's git directory, that holds the record.
const FileName = "longhaul-generated"

// Files is the set of generated files, each in the state that its command left it in. A record that is missing or cut
// short is safe, because it only sends more files to the trash.
type Files map[uint64]bool

// Read returns the record in a worktree's git directory.
func Read(gitDir string) Files {
	data, _ := os.ReadFile(filepath.Join(gitDir, FileName)) // there is none before the first run
	files := make(Files, len(data)/8)
	for ; len(data) >= 8; data = data[8:] {
		files[binary.LittleEndian.Uint64(data)] = true
	}
	return files
}

func fileDigest(name string, stat filestat.Stat) uint64 {
	digest := fnv.New64a()
	_, _ = digest.Write(stat.AppendTo([]byte(name))) // a hash never fails
	return digest.Sum64()
}

// Add records a file. It leaves out the change time of a file with several hard links, because package managers such
// as pnpm link one file into many checkouts, and each new link moves that time.
func (g Files) Add(name string, stat filestat.Stat) {
	if stat.HardLinked {
		stat.Changed = 0
	}
	g[fileDigest(name, stat)] = true
}

// Has reports whether a file was generated and has not changed since.
func (g Files) Has(name string, stat filestat.Stat) bool {
	linked := stat
	linked.Changed = 0
	return stat.Found && (g[fileDigest(name, stat)] || g[fileDigest(name, linked)])
}

// Watch records the files that commands create in dir. Call it before they start, and call done once they have ended.
// The record is needed only in a worktree with the [Marker], which may be removed, and in a checkout with submodules, where
// a new file is work that cannot be delivered unless a command made it. Elsewhere Watch does nothing.
func Watch(ctx context.Context, dir string, log *zap.Logger) (done func()) {
	gitDir := gitenv.GitDir(dir)
	_, noMarker := os.Lstat(filepath.Join(gitDir, Marker))
	_, noSubmodules := os.Lstat(filepath.Join(dir, ".gitmodules"))
	if noMarker != nil && noSubmodules != nil {
		return func() {}
	}
	record := Track(ctx, dir, gitDir)
	return func() {
		if err := record(); err != nil {
			log.Warn("could not record which files the commands created, so they will go to the trash with their work tree", zap.Error(err))
		}
	}
}

// Track returns a function that records, as generated, the files that have appeared since Track was called. A file
// that was somebody's work stays so, even if a command has rewritten it.
func Track(ctx context.Context, dir, gitDir string) (record func() error) {
	generated, names := Read(gitDir), filestat.FilesBelow(dir, "")
	work := map[string]bool{}
	for i, stat := range filestat.All(dir, names) {
		if !generated.Has(names[i], stat) {
			work[names[i]] = true
		}
	}
	return func() error {
		// The record is read again because another run may have ended meanwhile.
		known, now, names := Read(gitDir), Files{}, filestat.FilesBelow(dir, "")
		var latest int64
		for i, stat := range filestat.All(dir, names) {
			if !work[names[i]] || known.Has(names[i], stat) {
				now.Add(names[i], stat)
				latest = max(latest, stat.Changed)
			}
		}
		if maps.Equal(now, known) {
			return nil
		}
		return now.save(ctx, gitDir, latest)
	}
}

func (g Files) save(ctx context.Context, gitDir string, latest int64) error {
	data := make([]byte, 0, 8*len(g))
	for digest := range g {
		data = binary.LittleEndian.AppendUint64(data, digest)
	}
	return WriteRecord(ctx, gitDir, FileName, data, latest)
}

// WriteRecord writes a file in dir that holds the state of other files. It returns once the file system's clock has
// passed latest, the newest change time among those. Otherwise an edit within the same tick could go unnoticed.
func WriteRecord(ctx context.Context, dir, name string, data []byte, latest int64) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	if err := durable.Swap(ctx, root, name, data); err != nil {
		return err
	}
	const pause, coarsestTick = 2 * time.Millisecond, 2 * time.Second
	for range coarsestTick / pause {
		if latest == 0 || filestat.All(dir, []string{name})[0].Changed > latest {
			break
		}
		time.Sleep(pause)
		if err := root.Chtimes(name, time.Now(), time.Now()); err != nil {
			return err
		}
	}
	return nil
}
