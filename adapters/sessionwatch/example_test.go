package sessionwatch_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/longhaul/longhaul/adapters/sessionwatch"
	"github.com/longhaul/longhaul/bridge"
)

// One scan of a folder. To be told of stalls, give it to [bridge.NewMonitor].
func Example() {
	dir, _ := os.MkdirTemp("", "sessions")
	_ = os.MkdirAll(filepath.Join(dir, "parser", "chat-1"), 0o755)
	_ = os.WriteFile(filepath.Join(dir, "parser", "chat-1", "session.jsonl"), []byte(`{"type":"turn/start"}`+"\n"), 0o644)

	folder, err := sessionwatch.New(dir, nil)
	if err != nil {
		log.Fatal(err)
	}
	sessions, _ := folder.Scan(context.Background())
	for _, s := range sessions {
		fmt.Println(s.Session, "is working:", s.State == bridge.Working)
	}

	_ = os.RemoveAll(dir)
	// Output: parser/chat-1 is working: true
}
