package gitrepo

import (
	"encoding/binary"
	"hash/fnv"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/longhaul/longhaul/internal/system/durable"
)

// generatedName is the file, in a worktree's git directory, that holds its [generatedFiles].
const generatedName = "longhaul-generated"

// generatedFiles is the set of files in a worktree that setup, a check, a hook or .worktreeinclude created, each in the
// state that they left it in. Only these may be deleted without a copy. A record that is missing or cut short is
// therefore safe: it only sends more files to the trash.
type generatedFiles map[uint64]bool

func readGenerated(gitDir string) generatedFiles {
	data, _ := os.ReadFile(filepath.Join(gitDir, generatedName)) // there is none before the first run
	files := make(generatedFiles, len(data)/8)
	for ; len(data) >= 8; data = data[8:] {
		files[binary.LittleEndian.Uint64(data)] = true
	}
	return files
}

func fileDigest(name string, stat fileStat) uint64 {
	digest := fnv.New64a()
	_, _ = digest.Write(stat.appendTo([]byte(name))) // a hash never fails
	return digest.Sum64()
}

// add leaves out the change time of a file with several hard links. Package managers such as pnpm link one
// file into many work trees, and each new link moves that time.
func (g generatedFiles) add(name string, stat fileStat) {
	if stat.hardLinked {
		stat.changed = 0
	}
	g[fileDigest(name, stat)] = true
}

func (g generatedFiles) has(name string, stat fileStat) bool {
	linked := stat
	linked.changed = 0
	return stat.found && (g[fileDigest(name, stat)] || g[fileDigest(name, linked)])
}

// watchGenerated is called before commands run in dir, and done once they have ended. It does nothing
// unless dir is a worktree of ours, since no other work tree is ever removed.
func watchGenerated(dir string, log *zap.Logger) (done func()) {
	gitDir := gitDirOf(dir)
	if !exists(filepath.Join(gitDir, notesName)) {
		return func() {}
	}
	record := trackGenerated(dir, gitDir)
	return func() {
		if err := record(); err != nil {
			log.Warn("could not record which files the commands created, so they will go to the trash with their work tree", zap.Error(err))
		}
	}
}

// trackGenerated returns a function that records the files which have appeared since, as generated.
// A file that was somebody's work stays so, even if a command has rewritten it.
func trackGenerated(dir, gitDir string) (record func() error) {
	generated, names := readGenerated(gitDir), filesBelow(dir, "")
	work := map[string]bool{}
	for i, stat := range statAll(dir, names) {
		if !generated.has(names[i], stat) {
			work[names[i]] = true
		}
	}
	return func() error {
		// The record is read again because another run may have ended meanwhile.
		known, now, names := readGenerated(gitDir), generatedFiles{}, filesBelow(dir, "")
		var latest int64
		for i, stat := range statAll(dir, names) {
			if !work[names[i]] || known.has(names[i], stat) {
				now.add(names[i], stat)
				latest = max(latest, stat.changed)
			}
		}
		if maps.Equal(now, known) {
			return nil
		}
		return now.save(gitDir, latest)
	}
}

// save returns once the file system's clock has passed latest, the newest change time among the files.
// An edit within the same tick of that clock could otherwise leave a file's state as it is recorded.
func (g generatedFiles) save(gitDir string, latest int64) error {
	data := make([]byte, 0, 8*len(g))
	for digest := range g {
		data = binary.LittleEndian.AppendUint64(data, digest)
	}
	root, err := os.OpenRoot(gitDir)
	if err != nil {
		return err
	}
	defer root.Close()
	if err := durable.Swap(root, generatedName, data); err != nil {
		return err
	}
	const pause, coarsestTick = 2 * time.Millisecond, 2 * time.Second
	for range coarsestTick / pause {
		if latest == 0 || statAll(gitDir, []string{generatedName})[0].changed > latest {
			break
		}
		time.Sleep(pause)
		if err := root.Chtimes(generatedName, time.Now(), time.Now()); err != nil {
			return err
		}
	}
	return nil
}

// filesBelow names the files and links in a folder of a worktree, at any depth, without the worktree's own .git.
// A folder that cannot be read counts as one file. The files of each folder come together, which [statAll] needs to be fast.
func filesBelow(root, folder string) (names []string) {
	entries, err := os.ReadDir(filepath.Join(root, folder))
	if err != nil && folder != "" {
		return []string{folder}
	}
	entries = slices.DeleteFunc(entries, func(entry os.DirEntry) bool { return folder == "" && entry.Name() == ".git" })
	for _, entry := range entries {
		if entry.Type()&^os.ModeSymlink == 0 {
			names = append(names, path.Join(folder, entry.Name()))
		}
	}
	for _, entry := range entries {
		if entry.IsDir() {
			names = append(names, filesBelow(root, path.Join(folder, entry.Name()))...)
		}
	}
	return names
}
