//go:build unix

package browser

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/adapters/board"
)

func TestAnotherPortGetsNothingThatOpensAPrivateBoard(t *testing.T) {
	s := newSite(t)
	handler, err := board.New(s.tasks, nil)
	require.NoError(t, err)
	server := httptest.NewUnstartedServer(nil)
	var link string
	server.Config.Handler, link, err = board.Private(handler, server.Listener.Addr())
	require.NoError(t, err)
	server.Start()
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, "cookie=%q referrer=%q", r.Header.Get("Cookie"), r.Referer())
	}))
	t.Cleanup(other.Close)

	s.do(chromedp.Navigate(link))
	s.sees("All tasks")
	s.click(`nav a[href="tasks"]`)
	s.await(`location.pathname.endsWith("/tasks") && document.body.dataset.ready`)
	eval[string](s.tab, "location.href = "+quoted(other.URL))
	s.await(`document.body.innerText.includes("cookie=")`)
	assert.Equal(t, `cookie="" referrer=""`, strings.TrimSpace(eval[string](s.tab, "document.body.innerText")))
}
