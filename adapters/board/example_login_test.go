package board_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"

	"github.com/longhaul/longhaul/adapters/board"
	"github.com/longhaul/longhaul/adapters/local"
)

// The board has no login of its own, so the host's goes around it.
func ExampleNew_login() {
	dir, _ := os.MkdirTemp("", "pool")
	host, err := local.Open(dir, nil)
	if err != nil {
		log.Fatal(err)
	}
	userOf := func(r *http.Request) string { return r.Header.Get("X-User") }
	requireLogin := func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if userOf(r) == "" {
				w.WriteHeader(http.StatusUnauthorized)
				return
			}
			next.ServeHTTP(w, r)
		})
	}
	mux := http.NewServeMux()

	handler, err := board.New(host.Tasks, &board.Options{
		Identify: func(r *http.Request) string { return userOf(r) }, // "" is read-only
	})
	mux.Handle("/agents/", requireLogin(http.StripPrefix("/agents", handler)))
	if err != nil {
		log.Fatal(err)
	}

	for _, user := range []string{"", "ada"} {
		page, request := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/agents/", nil)
		request.Header.Set("X-User", user)
		mux.ServeHTTP(page, request)
		fmt.Println(page.Code)
	}
	_ = os.RemoveAll(dir)
	// Output:
	// 401
	// 200
}
