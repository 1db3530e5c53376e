package longhaul_test

import (
	"testing"

	"github.com/longhaul/longhaul/internal/testrig/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }
