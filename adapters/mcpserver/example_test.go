package mcpserver_test

import (
	"context"
	"fmt"
	"io"
	"log"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/longhaul/longhaul/adapters/mcpserver"
	"github.com/longhaul/longhaul/adapters/memstore"
	"github.com/longhaul/longhaul/adapters/plugin"
	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/tasktest"
)

// A real server is given os.Stdin and os.Stdout. This one has a client at the other end of two pipes.
func Example() {
	ctx := context.Background()
	tasks, _ := task.NewService(memstore.New(), &tasktest.Workspace{}, &tasktest.Runner{}, nil)
	p, _ := plugin.New(&plugin.Options{Tasks: tasks, Lean: true})
	stdin, toServer := io.Pipe()
	fromServer, stdout := io.Pipe()
	ended := make(chan error)
	go func() { ended <- mcpserver.Serve(ctx, p, stdin, stdout, nil) }()

	client := mcp.NewClient(&mcp.Implementation{Name: "example"}, nil)
	session, err := client.Connect(ctx, &mcp.IOTransport{Reader: fromServer, Writer: toServer}, nil)
	if err != nil {
		log.Fatal(err)
	}
	listed, _ := session.ListTools(ctx, nil)
	session.Close()
	fmt.Println(len(listed.Tools), "tools", <-ended)
	// Output: 8 tools <nil>
}
