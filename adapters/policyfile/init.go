package policyfile

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/longhaul/longhaul/internal/pure/ident"
	"github.com/longhaul/longhaul/internal/pure/text"
	"github.com/longhaul/longhaul/task"
)

// An InitResult is the outcome of [Init].
type InitResult struct {
	// Path is the file that was written.
	Path   string
	Policy task.Policy
	// Reasons says what was chosen and why, a line for each thing that was found.
	Reasons []string
}

// Init writes a policy for the repository whose root is dir, from the Go, Node,
// Python and Rust projects that it finds there. It runs nothing, and commits
// nothing. It never overwrites: if the file is there, the error matches [task.ErrExists].
func Init(dir string) (InitResult, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return InitResult{}, err
	}
	defer root.Close()
	p := propose(root.FS())
	res := InitResult{filepath.Join(dir, task.PolicyFile), task.Policy{Verification: p.Verification, CommitSubject: p.subject}, p.reasons}
	f, err := root.OpenFile(task.PolicyFile, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if errors.Is(err, fs.ErrExist) {
		return InitResult{}, task.Errorf(task.ErrExists, "%s is there already, and is left as it is; "+
			"edit it, or remove it to get a new proposal", res.Path)
	}
	if err != nil {
		return InitResult{}, err
	}
	_, err = f.WriteString(p.String())
	if err := errors.Join(err, f.Close()); err != nil {
		return InitResult{}, errors.Join(err, root.Remove(task.PolicyFile))
	}
	return res, nil
}

// String returns the proposal as a file.
func (p *proposal) String() string {
	var out strings.Builder
	out.WriteString("# Longhaul's policy. It binds every task that starts from a commit with this file.\nverification:\n")
	list := func(key, comment string, values []string) {
		fmt.Fprintf(&out, "  # %s\n  %s:", comment, key)
		if len(values) == 0 {
			out.WriteString(" []")
		}
		for _, value := range values {
			fmt.Fprintf(&out, "\n    - %q", value) // Go's escapes are YAML's too
		}
		out.WriteString("\n")
	}
	list("commands", "These must pass on a task's final content.", p.Commands)
	list("protect", "These change only with a person's approval. Add your acceptance tests.", p.Protect)
	list("setup", "These prepare a fresh copy of the work tree.", p.Setup)
	if p.subject != "" {
		fmt.Fprintf(&out, "# This is for a step whose agent gives no message.\ncommit_subject: %q\n", p.subject)
	}
	return out.String()
}

// A proposal is the policy that is being put together from the files of one repository.
type proposal struct {
	task.Verification
	subject string
	files   fs.FS
	reasons []string
}

// propose returns a policy for the projects in files. It protects the settings of CI, linters and toolchains.
// It does not protect tests, manifests or the settings of test runners, because ordinary work changes those, and the
// run of the old tests catches a change that weakens them.
func propose(files fs.FS) *proposal {
	p := &proposal{files: files}
	finders := []func(project){project.findGo, project.findNode, project.findPython, project.findRust}
	for _, find := range finders {
		find(project{p, "."})
	}
	if len(p.reasons) == 0 {
		entries, _ := fs.ReadDir(files, ".") // a root that cannot be read has no projects
		for _, entry := range entries {
			for _, find := range finders {
				if entry.IsDir() && ident.Part(entry.Name()) && entry.Name() != "node_modules" {
					find(project{p, entry.Name()})
				}
			}
		}
	}
	if len(p.Commands) == 0 {
		p.reasons = append(p.reasons, "No tests of a Go, Node, Python or Rust project were found, so add the commands yourself.")
	}
	project{p, "."}.protect(".github/workflows", ".gitlab-ci.yml", ".circleci")
	if len(p.Protect) > 0 {
		p.reasons = append(p.reasons, "Protected, since they decide how the checks run: "+strings.Join(p.Protect, ", "))
	}
	root := project{p, "."}
	if root.has("commitlint.config.*", ".commitlintrc*") || strings.Contains(root.read("package.json"), `"commitlint":`) {
		p.subject = "feat({task}): {step}, {name}" // its usual rules refuse a subject that starts with a capital
		p.reasons = append(p.reasons, "Commitlint is set up, so commits get the subject "+p.subject)
	}
	return p
}

// A project is a directory of the repository that may hold a project.
type project struct {
	*proposal
	dir string
}

// find returns the names of the files that match any of the patterns.
func (p project) find(patterns ...string) (names []string) {
	for _, pattern := range patterns {
		matches, _ := fs.Glob(p.files, path.Join(p.dir, pattern)) // the patterns are valid
		names = append(names, matches...)
	}
	return names
}

func (p project) has(patterns ...string) bool { return len(p.find(patterns...)) > 0 }

// read returns "" for a file that is missing.
func (p project) read(name string) string {
	data, _ := fs.ReadFile(p.files, path.Join(p.dir, name))
	return string(text.Decode(data))
}

func (p project) protect(patterns ...string) {
	for _, name := range p.find(patterns...) {
		p.Protect = append(p.Protect, "/"+name)
	}
}

// add adds the commands for a project that was recognised by the file marker. setup may be empty.
func (p project) add(kind, marker, setup string, commands ...string) {
	within := ""
	if p.dir != "." {
		within = "cd " + p.dir + " && "
	}
	reason := fmt.Sprintf("%s, from %s: checks are %s", kind, path.Join(p.dir, marker), strings.Join(commands, " and "))
	for _, command := range commands {
		p.Commands = append(p.Commands, within+command)
	}
	if setup != "" {
		p.Setup, reason = append(p.Setup, within+setup), reason+"; setup is "+setup
	}
	p.reasons = append(p.reasons, reason)
}

func (p project) findGo() {
	if p.has("go.mod") {
		p.add("Go", "go.mod", "go mod download", "go vet ./...", "go test ./...")
		p.protect(".golangci.*")
	}
}

func (p project) findRust() {
	if !p.has("Cargo.toml") {
		return
	}
	test := "cargo test"
	if strings.Contains(p.read("Cargo.toml"), "[workspace]") {
		test += " --workspace"
	}
	p.add("Rust", "Cargo.toml", "cargo fetch", test)
	p.protect(".cargo/config*", "rust-toolchain*")
}

func (p project) findNode() {
	if !p.has("package.json") {
		return
	}
	var manifest struct{ Scripts map[string]string }
	_ = json.Unmarshal([]byte(p.read("package.json")), &manifest) // one that cannot be read has no scripts
	if test := manifest.Scripts["test"]; test == "" || strings.Contains(test, "no test specified") {
		p.reasons = append(p.reasons, "Node: "+path.Join(p.dir, "package.json")+" has no test script, so it gets no check")
		return
	}
	manager, setup := "npm", "npm install --no-package-lock"
	switch {
	case p.has("pnpm-lock.yaml"):
		manager, setup = "pnpm", "pnpm install --frozen-lockfile"
	case p.has("yarn.lock"):
		manager, setup = "yarn", "yarn install --frozen-lockfile"
	case p.has("bun.lock", "bun.lockb"):
		manager, setup = "bun run", "bun install --frozen-lockfile"
	case p.has("package-lock.json", "npm-shrinkwrap.json"):
		setup = "npm ci"
	}
	p.add("Node", "package.json", setup, manager+" test")
}
