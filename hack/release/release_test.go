package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

// Cross-compiling takes minutes, so the tests build for this machine alone.
const here = platform("linux/" + runtime.GOARCH)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func runRelease(t *testing.T, args ...string) {
	t.Helper()
	must(t, run(t.Context(), append([]string{"-version=v1.2.3+site", "-platforms", string(here)}, args...), io.Discard))
}

func TestReleaseNamesItsOwnImageAndIsReproducible(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	out, repository := t.TempDir(), server.Listener.Addr().String()+"/owner/lb"
	const page = "https://example.com/Owner/lb"
	runRelease(t, "-source=../..", "-out", out, "-repository", repository, "-url", page, "image", "dist")
	tag, err := name.NewTag(repository + ":v1.2.3_site")
	must(t, err)
	image, err := tarball.ImageFromPath(filepath.Join(out, "fairlead-image-"+here.suffix()+".tar"), &tag)
	must(t, err)

	files := tar.NewReader(mutate.Extract(image))
	header, err := files.Next()
	must(t, err)
	content, err := io.ReadAll(files)
	must(t, err)
	if _, err := files.Next(); header.Name != "fairlead" || err == nil {
		t.Fatalf("the image should hold only fairlead; its first file is %s, and a second gives %v", header.Name, err)
	}
	binary := filepath.Join(out, "fairlead")
	must(t, os.WriteFile(binary, content, header.FileInfo().Mode()))
	prints := func(want string, command ...string) {
		t.Helper()
		cmd := exec.Command(command[0], command[1:]...)
		cmd.Dir = out
		if got, err := cmd.CombinedOutput(); err != nil || !bytes.Contains(got, []byte(want)) {
			t.Errorf("%s does not print %s (error: %v)\n%.300s", command, want, err, got)
		}
	}
	quoted, archive := `"`+tag.String()+`"`, "fairlead-v1.2.3+site-"+here.suffix()+".tar.gz"
	prints("fairlead v1.2.3+site ", binary, "version")
	prints(quoted, binary, "manifests")
	prints(quoted, "cat", "fairlead.yaml")
	prints(quoted, "cat", "replace-metallb.yaml")
	prints("krew-fairlead.yaml: OK", "sha256sum", "--check", "SHA256SUMS")
	packed, err := os.ReadFile(filepath.Join(out, archive))
	must(t, err)
	prints(fmt.Sprintf("sha256: %x\n    uri: %s/releases/download/v1.2.3+site/%s",
		sha256.Sum256(packed), page, archive),
		"cat", "krew-fairlead.yaml")

	// The second build is of a copy, so that it differs in its path and its files' times, and goes to a registry.
	source := t.TempDir()
	copier := exec.Command("cp", "-R", "go.mod", "go.sum", "api", "cmd", "internal", "manifests", source)
	copier.Dir = "../.."
	must(t, copier.Run())
	runRelease(t, "-source", source, "-out", source, "-repository", repository, "-url", page, "push", "push-chart")
	prints("", "cmp", "fairlead-1.2.3+site.tgz", filepath.Join(source, "fairlead-1.2.3+site.tgz"))
	prints(quoted, "helm", "template", "--plain-http", "oci://"+repository+"/charts/fairlead", "--version=1.2.3+site")
	index, err := remote.Index(tag)
	must(t, err)
	manifest, err := index.IndexManifest()
	must(t, err)
	digest, err := image.Digest()
	must(t, err)
	got := manifest.Manifests
	if len(got) != 1 || got[0].Digest != digest || got[0].Platform.String() != string(here) {
		t.Errorf("the registry lists %+v, want only %s for %s", got, digest, here)
	}
}

func TestZipKeepsContentAndMode(t *testing.T) {
	var packed bytes.Buffer
	must(t, writeZip(&packed, []file{{"fairlead.exe", 0o755, []byte("program")}}))
	archive, err := zip.NewReader(bytes.NewReader(packed.Bytes()), int64(packed.Len()))
	must(t, err)
	entry, err := archive.Open("fairlead.exe")
	must(t, err)
	content, err := io.ReadAll(entry)
	must(t, err)
	if f := archive.File[0]; string(content) != "program" || f.Mode() != 0o755 || !f.Modified.Equal(fixedTime) {
		t.Errorf("got %q with mode %v of %v", content, f.Mode(), f.Modified)
	}
}

func TestMistakesAreRefusedBeforeAnyBuild(t *testing.T) {
	for want, args := range map[string][]string{
		"cannot be an image tag":  {"-version", "v1 -X main.x=y", "image"},
		"choose from":             {"-platforms", "darwin/arm64", "image"},
		"must be a name with no ": {"-repository", "example.com/fairlead:v1", "image"},
		"names no registry":       {"-repository", "me/fairlead", "push"},
		"push or push-chart":      {"dist", "publish"},
		"not a semantic version":  {"-version", "nightly", "-repository", "localhost:1/lb", "push", "push-chart"},
		"no web address":          {"-url", "owner/lb", "dist"},
		"in lower case":           {"-repository", "localhost:1/Owner/lb", "dist"},
	} {
		// With no source, a mistake that got through could build and send nothing.
		err := run(t.Context(), append([]string{"-source", t.TempDir()}, args...), io.Discard)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", args, err, want)
		}
	}
}
