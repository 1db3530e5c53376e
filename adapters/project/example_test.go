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

func Example() {
	repo, _ := os.MkdirTemp("", "repo")
	_ = os.MkdirAll(filepath.Join(repo, "cmd", "server"), 0o755)
	_ = os.Mkdir(filepath.Join(repo, ".git"), 0o755)
	_ = os.WriteFile(filepath.Join(repo, "TODO.md"), []byte("- [x] Lexer\n- [ ] Parser\n"), 0o644)

	_, files := project.Find(filepath.Join(repo, "cmd", "server"))
	w, _ := workflow.New(files, nil)
	status, err := w.Status(context.Background())
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(status.Todo.Open, "open,", status.Todo.Done, "done")

	_ = os.RemoveAll(repo)
	// Output: 1 open, 1 done
}
