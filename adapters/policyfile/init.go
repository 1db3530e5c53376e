package policyfile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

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
		return InitResult{}, task.Errorf(task.ErrExists, "%s is there already, and is left as it is; edit it, or remove it to get a new proposal", res.Path)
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
