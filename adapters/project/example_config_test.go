package project_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/longhaul/longhaul/adapters/project"
	"github.com/longhaul/longhaul/workflow"
)

// A host that starts anywhere in a project finds the project's trackers.
func ExampleFind() {
	repo, _ := os.MkdirTemp("", "repo")
	_ = os.Mkdir(filepath.Join(repo, ".git"), 0o755)
	_ = os.Mkdir(filepath.Join(repo, "manual"), 0o755)
	_ = os.WriteFile(filepath.Join(repo, "TODO.md"), []byte("- [ ] Parser\n"), 0o644)
	before, _ := os.Getwd()
	_ = os.Chdir(filepath.Join(repo, "manual"))

	_, files := project.Find(".") // the git root, from a subfolder or a linked worktree too
	flow, err := workflow.New(files, &workflow.Config{DocsDir: "manual"})
	if err != nil {
		log.Fatal(err)
	}
	status, err := flow.Status(context.Background())
	fmt.Println(status.Todo.Open, "open", err)

	_ = os.Chdir(before)
	_ = os.RemoveAll(repo)
	// Output: 1 open <nil>
}
