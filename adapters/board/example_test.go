package board_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/longhaul/longhaul/adapters/board"
	"github.com/longhaul/longhaul/adapters/memstore"
	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/tasktest"
)

// A host mounts the board behind its own login, which here has set a header.
func ExampleNew() {
	tasks, err := task.NewService(memstore.New(), &tasktest.Workspace{}, &tasktest.Runner{}, nil)
	if err != nil {
		log.Fatal(err)
	}
	handler, err := board.New(tasks, &board.Options{
		Identify: func(r *http.Request) string { return r.Header.Get("X-User") },
	})
	if err != nil {
		log.Fatal(err)
	}
	mux := http.NewServeMux()
	mux.Handle("/agents/", http.StripPrefix("/agents", handler))

	page := httptest.NewRecorder()
	mux.ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/agents/", nil))
	fmt.Println(page.Code, strings.Contains(page.Body.String(), "There are no tasks yet"))
	// Output: 200 true
}
