// Package workflow makes an agent aware of a project's TODO.md and ROADMAP.md.
//
// [Workflow.Policy] is a short, stable text for the system prompt, and
// [Workflow.Trackers] the two files' present content. Both go after the host's
// own instructions and before its memory. A [Session] gets one reminder if it
// changes files and leaves TODO.md behind.
//
// The package reads an [fs.FS] that is rooted at the top of the repository, and
// never writes. Package adapters/project gives one that no link can lead out of.
package workflow

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"

	"github.com/longhaul/longhaul/internal/pure/text"
)

// Config holds a [Workflow]'s settings. Its zero value is the default.
type Config struct {
	// Enabled turns everything off if it is false. Nil means true.
	Enabled *bool `json:"enabled,omitempty"`
	// DocsDir is the folder of documentation, from the root. Empty means "docs".
	DocsDir string `json:"docsDir,omitempty"`
	// MaxChars caps each tracker, in characters. Zero means 6,000.
	MaxChars int `json:"maxChars,omitempty"`
}

// Merge returns c with the fields that are set in over replaced.
func (c Config) Merge(over Config) Config {
	return Config{cmp.Or(over.Enabled, c.Enabled), cmp.Or(over.DocsDir, c.DocsDir), cmp.Or(over.MaxChars, c.MaxChars)}
}

const (
	todoName    = "TODO.md"
	roadmapName = "ROADMAP.md"
	// minChars leaves room to say what was left out.
	minChars = 200
)

// A Workflow reads one project. It keeps no state, and is safe for concurrent use.
type Workflow struct {
	fsys     fs.FS
	enabled  bool
	docsDir  string
	maxChars int
}

var errUninitialized = errors.New("this Workflow is empty; make one with workflow.New")

// New returns the Workflow of the project in fsys. cfg may be nil.
func New(fsys fs.FS, cfg *Config) (*Workflow, error) {
	c := Config{Enabled: new(true), DocsDir: "docs", MaxChars: 6000}.Merge(*cmp.Or(cfg, &Config{}))
	w := &Workflow{fsys: fsys, enabled: *c.Enabled, docsDir: path.Clean(strings.ReplaceAll(c.DocsDir, `\`, "/")), maxChars: c.MaxChars}
	switch {
	case fsys == nil:
		return nil, errors.New("a workflow needs a file system")
	case !fs.ValidPath(w.docsDir) || w.docsDir == "." || text.Line(w.docsDir) != w.docsDir:
		return nil, fmt.Errorf("docsDir: %q is not a folder inside the repository; give a path from its root, such as docs", c.DocsDir)
	case w.maxChars < minChars:
		return nil, fmt.Errorf("maxChars: must be at least %d", minChars)
	}
	return w, nil
}

// A Policy is the text for a system prompt.
type Policy struct {
	Text string
	// Version changes exactly when Text does, as a key for a prompt cache.
	Version string
}

// Policy returns how an agent should work in this project. It is the zero
// Policy unless the workflow is enabled and the root has TODO.md, ROADMAP.md or
// the docs folder. It does not change with the files' content.
func (w *Workflow) Policy() Policy {
	if !w.enabled {
		return Policy{}
	}
	todo, roadmap, docs := w.find(todoName), w.find(roadmapName), w.hasDocs()
	if todo == "" && roadmap == "" && !docs {
		return Policy{}
	}
	lines := []string{
		"## Project workflow",
		"- Read " + cmp.Or(todo, todoName+", if there is one,") + " first. Keep it current: tick what you finish and add what you find.",
		"- Plan before any work that is not trivial.",
		"- Write the tests together with the code.",
		"- Update " + cmp.Or(roadmap, roadmapName+", if there is one,") + " when you reach a milestone.",
	}
	if docs {
		lines = append(lines, "- The documentation is in "+w.docsDir+"/. Keep it true to your changes.")
	}
	policy := strings.Join(append(lines, "- Run the project's checks last, before you say that the work is done."), "\n")
	return Policy{Text: policy, Version: fmt.Sprintf("%.8x", sha256.Sum256([]byte(policy)))}
}

func (w *Workflow) hasDocs() bool {
	info, err := fs.Stat(w.fsys, w.docsDir)
	return err == nil && info.IsDir()
}

// find returns the name of a readable file in the root, in any letter case, or "".
func (w *Workflow) find(name string) (found string) {
	entries, _ := fs.ReadDir(w.fsys, ".") // a root that cannot be read has no trackers
	for _, entry := range entries {
		if strings.EqualFold(entry.Name(), name) && (found == "" || entry.Name() == name) && w.isFileInside(entry.Name()) {
			found = entry.Name()
		}
	}
	return found
}

// isFileInside follows links itself, so that none leads out even under os.DirFS.
func (w *Workflow) isFileInside(name string) bool {
	const maxLinks = 16
	resolved, rest := ".", strings.Split(name, "/")
	for links := 0; len(rest) > 0; {
		next := path.Join(resolved, rest[0])
		info, err := fs.Lstat(w.fsys, next)
		rest = rest[1:]
		if err != nil || !fs.ValidPath(next) {
			return false
		}
		if info.Mode()&fs.ModeSymlink == 0 {
			resolved = next
			if len(rest) == 0 {
				return info.Mode().IsRegular()
			}
			continue
		}
		target, err := fs.ReadLink(w.fsys, next)
		links++
		if err != nil || links > maxLinks || path.IsAbs(target) {
			return false
		}
		rest = append(strings.Split(target, "/"), rest...)
	}
	return false
}
