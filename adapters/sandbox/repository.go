package sandbox

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/longhaul/longhaul/internal/pure/text"
	"github.com/longhaul/longhaul/internal/system/gitenv"
)

// protectRepository makes git's files readable but not writable. With asCopy, the command gets a writable
// copy that is discarded when it ends. Hooks that stash, and setup commands that install hooks, need that.
func (b *box) protectRepository(root string, asCopy bool) {
	dotGit := filepath.Join(root, ".git")
	gitDir, commonDir := gitenv.Dirs(root)
	if info, err := os.Lstat(dotGit); err != nil || !exists(filepath.Join(gitDir, "HEAD")) {
		return
	} else if info.Mode().IsRegular() {
		b.view.show(readable, dotGit)
	}
	b.showAlternates(filepath.Join(commonDir, "objects"))
	for i, dir := range slices.Compact([]string{commonDir, gitDir}) {
		if asCopy {
			b.copyGitDir(dir, fmt.Sprint("/run/longhaul/git", i))
		} else if i == 0 {
			b.view.show(readable, dir)
		}
	}
}

// showAlternates shows the objects that a repository borrows.
func (b *box) showAlternates(objects string) {
	list, _ := os.ReadFile(filepath.Join(objects, "info", "alternates")) // most have none
	for line := range strings.Lines(string(list)) {
		dir := strings.TrimSpace(line)
		if !filepath.IsAbs(dir) {
			dir = filepath.Join(objects, dir)
		}
		if !b.view.shows(dir) && dir != objects && exists(filepath.Join(dir, "info")) {
			b.view.show(readable, dir)
			b.showAlternates(dir)
		}
	}
}

// copyGitDir mounts a temporary copy of the git directory dir in its place, and the original read-only at
// aside. Objects and submodules can be large, so they are shared and not copied.
func (b *box) copyGitDir(dir, aside string) {
	b.view.put(readable, dir, aside)
	b.view.put(scratch, "", dir)
	copied := []string{"-R"}
	entries, _ := os.ReadDir(dir) // if they cannot be read, git reports that itself
	for _, entry := range entries {
		switch name := entry.Name(); {
		case name == "objects":
			b.preamble = append(b.preamble, text.ShellLine("mkdir", "-p", dir+"/objects/info"),
				text.ShellLine("echo", aside+"/objects")+" >"+text.ShellLine(dir+"/objects/info/alternates"))
		case name == "modules":
			b.view.show(readable, filepath.Join(dir, name))
		case entry.Type().IsRegular() && !strings.HasPrefix(name, "longhaul") && filepath.Ext(name) != ".lock",
			slices.Contains([]string{"refs", "reftable", "info", "hooks"}, name):
			copied = append(copied, filepath.Join(aside, name))
		}
	}
	// A failure to copy is ignored, because git may be replacing a file at that moment, such as a lock among the refs.
	b.preamble = append(b.preamble, text.ShellLine("cp", append(copied, dir)...)+" || :")
}
