// Seals a record and opens it again, then streams the file IN into the object OUT.
//
//	go generate && go run . KEY IN OUT
//
// $SM4D_SERVER is unix:PATH, or HOST:PORT with $SM4D_CA_FILE and $SM4D_TOKEN_FILE.
package main

//go:generate sh generate.sh

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"

	pb "sm4d-example/sm4dv1"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 4 || os.Getenv("SM4D_SERVER") == "" {
		log.Fatal("usage: SM4D_SERVER=ADDRESS example KEY IN OUT")
	}
	if err := run(os.Args[1], os.Args[2], os.Args[3]); err != nil {
		log.Fatal(err)
	}
}

func run(key, in, out string) error {
	conn, err := connect(os.Getenv("SM4D_SERVER"))
	if err != nil {
		return err
	}
	defer conn.Close()

	ctx := context.Background()
	if path := os.Getenv("SM4D_TOKEN_FILE"); path != "" {
		token, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		bearer := "Bearer " + strings.TrimSpace(string(token))
		ctx = metadata.AppendToOutgoingContext(ctx, "authorization", bearer)
	}
	if err := sealRecord(ctx, pb.NewRecordServiceClient(conn), key); err != nil {
		return err
	}
	return encryptFile(ctx, pb.NewObjectServiceClient(conn), key, in, out)
}

func connect(address string) (*grpc.ClientConn, error) {
	security := insecure.NewCredentials()
	if !strings.HasPrefix(address, "unix:") {
		var err error
		if security, err = credentials.NewClientTLSFromFile(os.Getenv("SM4D_CA_FILE"), ""); err != nil {
			return nil, err
		}
	}
	// A call that crosses the closing of an old connection is sent again, if it fits this buffer.
	resend := grpc.WithDefaultCallOptions(grpc.MaxRetryRPCBufferSize(16 << 20))
	return grpc.NewClient(address, grpc.WithTransportCredentials(security), resend,
		grpc.WithInitialWindowSize(2<<20), grpc.WithInitialConnWindowSize(2<<20))
}

func sealRecord(ctx context.Context, records pb.RecordServiceClient, key string) error {
	row := []byte("row 7")
	sealed, err := records.EncryptRecord(ctx,
		&pb.EncryptRecordRequest{Key: key, Plaintext: []byte("a value"), Context: row})
	if err != nil {
		return err
	}
	opened, err := records.DecryptRecord(ctx,
		&pb.DecryptRecordRequest{Record: sealed.Record, Context: row})
	if err != nil {
		return err
	}
	fmt.Printf("%x\n%s\n", sealed.Record, opened.Plaintext)
	return nil
}

// The output is whole only if the call ends well, so it gets its name only then.
func encryptFile(ctx context.Context, objects pb.ObjectServiceClient, key, in, out string) error {
	source, err := os.Open(in)
	if err != nil {
		return err
	}
	defer source.Close()
	partial, err := os.Create(out + ".partial")
	if err != nil {
		return err
	}
	defer os.Remove(partial.Name())
	defer partial.Close()

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stream, err := objects.EncryptObject(ctx)
	if err != nil {
		return err
	}
	// The daemon takes no more input while its output is not read.
	go func() {
		if err := send(stream, key, source); err != nil {
			cancel(err) // CloseSend would pass off what was read as the whole file.
		}
	}()
	for {
		reply, err := stream.Recv()
		if err == io.EOF {
			break
		}
		if err != nil {
			cancel(err)
			return context.Cause(ctx)
		}
		if _, err := partial.Write(reply.Data); err != nil {
			return err
		}
	}
	if err := partial.Sync(); err != nil {
		return err
	}
	return os.Rename(partial.Name(), out)
}

func send(stream pb.ObjectService_EncryptObjectClient, key string, source io.Reader) error {
	request := &pb.EncryptObjectRequest{Key: key}
	// When Send fails, Recv gives the cause.
	for stream.Send(request) == nil {
		part := make([]byte, 1<<20)
		size, err := source.Read(part)
		if size == 0 && err == io.EOF {
			return stream.CloseSend()
		}
		if err != nil && err != io.EOF {
			return err
		}
		request = &pb.EncryptObjectRequest{Data: part[:size]}
	}
	return nil
}
