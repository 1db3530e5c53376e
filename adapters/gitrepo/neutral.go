package gitrepo

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
)

// withNeutralGit calls fn with a git that has the repository's objects and none of its settings, so that a diff or a merge
// depends on its commits alone. Overriding settings one by one would miss some, and no option turns off info/attributes.
//
// That git works in a temporary repository, with an empty work tree and no refs but a detached HEAD at head. It sees no
// configuration or attributes of the project, the user or the system, and none of git's variables.
func (c cli) withNeutralGit(head string, fn func(git program) error) error {
	dir, err := os.MkdirTemp("", "longhaul-neutral-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	// With no refs, every object would look like garbage here. The extension forbids git to delete any.
	config := "[core]\nrepositoryFormatVersion=1\nattributesFile=\n" +
		"[extensions]\npreciousObjects=true\nobjectFormat=" + hashOf(head) + "\n"
	gitDir := filepath.Join(dir, ".git")
	if err := errors.Join(os.MkdirAll(filepath.Join(gitDir, "refs"), 0o700), os.Mkdir(filepath.Join(gitDir, "info"), 0o700)); err != nil {
		return err
	}
	for name, content := range map[string]string{"HEAD": head + "\n", "config": config, "info/attributes": neutralAttributes} {
		if err := os.WriteFile(filepath.Join(gitDir, name), []byte(content), 0o600); err != nil {
			return err
		}
	}
	git := c.git.in(dir)
	git.neutral = true
	// The directory of a preview's objects is already in the environment, and must come later to win.
	git.env = slices.Concat([]string{"GIT_OBJECT_DIRECTORY=" + filepath.Join(c.commonDir, "objects")}, git.env, []string{
		"GIT_DIR=" + gitDir, "GIT_WORK_TREE=" + dir, "GIT_INDEX_FILE=" + filepath.Join(gitDir, "index"),
		"GIT_SHALLOW_FILE=" + filepath.Join(c.commonDir, "shallow"),
		"GIT_CONFIG_NOSYSTEM=1", "GIT_ATTR_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=" + filepath.Join(gitDir, "none"),
	})
	if git.olderThan(2, 32) { // it does not know GIT_CONFIG_GLOBAL
		git = git.withEnv("HOME="+gitDir, "XDG_CONFIG_HOME="+gitDir)
	}
	return fn(git)
}

// neutralAttributes outrank any .gitattributes that a merge puts in the work tree. Markers keep the size that we search for.
const neutralAttributes = "* !diff !conflict-marker-size -text !eol !filter !ident !working-tree-encoding\n"

// objectIDs replaces each name, such as HEAD, with the id of its object, since a neutral git knows no refs.
func (c cli) objectIDs(ctx context.Context, names ...*string) (err error) {
	for _, name := range names {
		if checkIDs(*name) == nil {
			continue
		}
		*name, err = c.git.run(ctx, "rev-parse", "--verify", "--end-of-options", *name)
		if err != nil {
			return err
		}
	}
	return nil
}

// fetchDiffering gets a partial clone the files that differ between two trees. A neutral git knows no remote to ask for them.
func (c cli) fetchDiffering(ctx context.Context, from, to string) error {
	packs, _ := os.ReadDir(filepath.Join(c.commonDir, "objects", "pack")) // a new repository may have none
	if !slices.ContainsFunc(packs, func(pack os.DirEntry) bool { return filepath.Ext(pack.Name()) == ".promisor" }) {
		return nil
	}
	_, err := c.git.run(ctx, "diff-tree", "-r", "--shortstat", "--no-renames", "--no-textconv", "--no-ext-diff", from, to, "--")
	return err
}
