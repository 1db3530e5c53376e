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

// protectRepository lets a command read git's files. With asCopy it may write them too, as hooks that
// stash and setup commands that install hooks do, but only in a copy that ends with it.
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

// copyGitDir puts a copy of dir in its place, and the original at aside. What may be large is borrowed.
func (b *box) copyGitDir(dir, aside string) {
	b.view.put(readable, dir, aside)
	b.view.put(scratch, "", dir)
	copied := []string{"-R"}
	entries, _ := os.ReadDir(dir) // git itself says so if it lacks them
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
	// Git may be replacing one of them, such as a lock among the refs.
	b.preamble = append(b.preamble, text.ShellLine("cp", append(copied, dir)...)+" || :")
}
