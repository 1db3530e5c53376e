package webhook_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/longhaul/longhaul/adapters/webhook"
	"github.com/longhaul/longhaul/bridge"
)

func Example() {
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		fmt.Printf("%s\n%.7s...\n", body, r.Header.Get("X-Hub-Signature-256"))
	}))
	notifier, err := webhook.New(receiver.URL, "a shared secret", nil)
	if err != nil {
		log.Fatal(err)
	}

	fmt.Println(notifier.Notify(context.Background(), bridge.Notice{
		Event: bridge.EventStall, Detail: "chat-1 has been silent for 20 minutes", At: time.UnixMilli(1893456000000),
	}))

	receiver.Close()
	// Output:
	// {"event":"hd_stall","detail":"chat-1 has been silent for 20 minutes","ts":1893456000000}
	// sha256=...
	// <nil>
}
