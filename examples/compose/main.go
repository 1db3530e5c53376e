// Compose builds a plugin from task, workflow and adapters/plugin, for a host that
// wants a say in which checks run. It serves that plugin over MCP:
//
//	compose POOL 'go test ./...' 'go vet ./...'
package main

import (
	"context"
	"log"
	"os"

	"github.com/longhaul/longhaul/adapters/filestore"
	"github.com/longhaul/longhaul/adapters/gitrepo"
	"github.com/longhaul/longhaul/adapters/mcpserver"
	"github.com/longhaul/longhaul/adapters/project"
	"github.com/longhaul/longhaul/adapters/shell"
)

func main() {
	if len(os.Args) < 2 {
		log.Fatal("usage: compose POOL [ALLOWED_CHECK...]")
	}
	if err := serve(os.Args[1], os.Args[2:]); err != nil {
		log.Fatal(err)
	}
}

func serve(pool string, allowed []string) error {
	store, err := filestore.New(pool, nil)
	if err != nil {
		return err
	}
	workspace, err := gitrepo.New(pool, nil)
	if err != nil {
		return err
	}
	_, files := project.Find(".")
	p, err := compose(world{Store: store, Workspace: workspace, Shell: shell.New(nil), Project: files}, allowed...)
	if err != nil {
		return err
	}
	return mcpserver.Serve(context.Background(), p, os.Stdin, os.Stdout, nil)
}
