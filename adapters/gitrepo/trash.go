package gitrepo

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/longhaul/longhaul/internal/pure/filename"
	"github.com/longhaul/longhaul/internal/system/durable"
	"github.com/longhaul/longhaul/internal/system/fault"
	"github.com/longhaul/longhaul/task"
)

// A trashPlan says what must go to the trash before a worktree is deleted. It is written to the git directory while
// the worktree is still whole, so that a removal which is cut off goes on with the same files and the same folder.
type trashPlan struct {
	// Folder is the name of the destination within the task's trash.
	Folder string   `json:"folder"`
	Paths  []string `json:"paths"`
}

const trashPlanName = "longhaul-trash.json"

func (w *worktree) trashDir(folder string) string {
	return filepath.Join(w.repo.workspace.pool, ".longhaul", "trash", w.taskID, folder)
}

// IgnoredWork implements [orchestrate.Worktree].
func (w *worktree) IgnoredWork(ctx context.Context) ([]string, error) {
	c, err := w.open(ctx)
	if err != nil { // it is gone, or its removal has begun
		plan, err := readTrashPlan(gitDirOf(w.Dir()))
		return plan.Paths, err
	}
	return c.ignoredWork(ctx)
}

// ignoredWork names what no commit of the work tree would hold, and no command generated.
func (c *checkout) ignoredWork(ctx context.Context) ([]string, error) {
	inGit := map[string]bool{}
	if err := c.listKnown(ctx, "", inGit, "--others", "--exclude-standard"); err != nil {
		return nil, err
	}
	generated, names := readGenerated(c.gitDir), slices.DeleteFunc(filesBelow(c.dir, ""), filename.IsLitter)
	isWork := map[string]bool{}
	for i, stat := range statAll(c.dir, names) {
		name := unitOf(names[i])
		isIndex := names[i] == name+"index" // even git status rewrites that
		isWork[name] = isWork[name] || !inGit[name] && !isIndex && !generated.has(names[i], stat)
	}
	return collapse(isWork), nil
}

// listKnown adds to known the files that git tracks or that flags select, and those that submodules track. The .git
// of a submodule is among them, since [checkout.checkNestedCommits] looks after what it holds.
func (c cli) listKnown(ctx context.Context, prefix string, known map[string]bool, flags ...string) error {
	index, err := listIndex(ctx, c.git)
	if err != nil {
		return err
	}
	for _, entry := range index {
		known[prefix+entry.Path] = true
	}
	if len(flags) > 0 {
		others, err := c.git.run(ctx, slices.Concat([]string{"ls-files", "-z"}, flags)...)
		if err != nil {
			return err
		}
		for _, name := range slices.DeleteFunc(records(others), belongsToPool) {
			known[prefix+name] = true
		}
	}
	for _, sub := range c.checkedOut(submodulesAmong(filesOf(index))) {
		inside := prefix + sub.path + "/"
		known[inside+".git"], known[inside+".git/"] = true, true
		if err := c.inside(sub).listKnown(ctx, inside, known); err != nil {
			return err
		}
	}
	return nil
}

// unitOf returns the .git folder that a file lies in, which is of use only as a whole, or else the file.
func unitOf(name string) string {
	if above, _, inside := strings.Cut(name, "/.git/"); inside {
		return above + "/.git/"
	}
	return name
}

// collapse returns the names that are set, in order. A folder that has many of them, and nothing else, stands for its files.
func collapse(selected map[string]bool) (paths []string) {
	const many = 10
	count, mixed := map[string]int{}, map[string]bool{}
	for name, isSelected := range selected {
		for _, folder := range foldersAbove(name) {
			count[folder]++
			mixed[folder] = mixed[folder] || !isSelected
		}
	}
	for name, isSelected := range selected {
		if !isSelected {
			continue
		}
		folders := foldersAbove(name)
		if i := slices.IndexFunc(folders, func(folder string) bool { return !mixed[folder] && count[folder] > many }); i >= 0 {
			name = folders[i]
		}
		paths = append(paths, name)
	}
	return union(paths, nil)
}

// foldersAbove returns a/ and a/b/ for a/b/c.
func foldersAbove(name string) (folders []string) {
	for i := range len(name) - 1 {
		if name[i] == '/' {
			folders = append(folders, name[:i+1])
		}
	}
	return folders
}

// giveUp begins the removal of a worktree whose work is committed. From here on, files that are
// missing were removed by us, and all that is not in the plan may be deleted.
func (w *worktree) giveUp(ctx context.Context, c *checkout) error {
	paths, err := c.ignoredWork(ctx)
	if err != nil {
		return err
	}
	root, err := os.OpenRoot(c.gitDir)
	if err != nil {
		return err
	}
	defer root.Close()
	if len(paths) == 0 {
		err = root.RemoveAll(trashPlanName) // an earlier try may have left one
	} else {
		err = trashPlan{Folder: w.newTrashFolder(), Paths: paths}.save(root)
	}
	if err != nil {
		return err
	}
	return root.Remove(notesName)
}

func (w *worktree) newTrashFolder() string {
	first := time.Now().UTC().Format("20060102T150405Z") + "-" + filepath.Base(w.Dir())
	folder := first
	for n := 2; exists(w.trashDir(folder)); n++ {
		folder = fmt.Sprintf("%s.%d", first, n)
	}
	return folder
}

// save quotes the paths, because JSON would change a name that is not UTF-8.
func (p trashPlan) save(gitDir *os.Root) error {
	quoted := trashPlan{Folder: p.Folder}
	for _, name := range p.Paths {
		quoted.Paths = append(quoted.Paths, strconv.Quote(name))
	}
	data, err := json.Marshal(quoted)
	if err != nil {
		return err
	}
	return durable.Replace(gitDir, trashPlanName+".tmp", trashPlanName, data)
}

// readTrashPlan returns an empty plan if there is none.
func readTrashPlan(gitDir string) (plan trashPlan, err error) {
	file := filepath.Join(gitDir, trashPlanName)
	data, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		return plan, nil
	}
	if err != nil {
		return plan, err
	}
	valid := json.Unmarshal(data, &plan) == nil && filepath.IsLocal(plan.Folder)
	for i, quoted := range plan.Paths {
		plan.Paths[i], _ = strconv.Unquote(quoted) // a failure gives "", which is not local
		valid = valid && filepath.IsLocal(plan.Paths[i])
	}
	if !valid {
		return trashPlan{}, task.Errorf(task.ErrCorrupt, "%s is damaged; save the ignored files that you need from its worktree, and delete it", file)
	}
	return plan, nil
}

// fillTrash carries out the plan in a worktree's git directory, or what is left of it.
func (w *worktree) fillTrash(l layout) (task.Trash, error) {
	plan, err := readTrashPlan(l.gitDir)
	if err != nil || len(plan.Paths) == 0 {
		return task.Trash{}, err
	}
	trash := task.Trash{From: w.Dir(), Dir: w.trashDir(plan.Folder), Paths: plan.Paths}
	for _, name := range plan.Paths {
		name = strings.TrimSuffix(name, "/")
		if !exists(filepath.Join(w.Dir(), name)) || l.notADirectoryAbove(name) != "" {
			continue
		}
		if err := moveTo(trash.Dir, w.Dir(), name); err != nil {
			return task.Trash{}, fmt.Errorf("%s stays, because %s cannot be moved to the trash: %w", w.Dir(), name, err)
		}
	}
	return trash, nil
}

// moveTo moves a file or folder from one root to the same path below another. Between file
// systems it copies, and leaves the original to be deleted with its worktree.
func moveTo(to, from, name string) error {
	source, target := filepath.Join(from, name), filepath.Join(to, name)
	if err := os.MkdirAll(filepath.Dir(target), 0o700); err != nil {
		return err
	}
	err := fault.Do("rename "+target, func() error { return os.Rename(source, target) })
	if !errors.Is(err, syscall.EXDEV) && !errors.Is(err, fs.ErrExist) { // the folder exists if a copy was cut off
		return err
	}
	for _, file := range filesBelow(from, name) {
		_ = os.Remove(filepath.Join(to, file)) // it may be half copied
		if err := copyFile(filepath.Join(from, file), filepath.Join(to, file)); err != nil {
			return err
		}
	}
	return nil
}
