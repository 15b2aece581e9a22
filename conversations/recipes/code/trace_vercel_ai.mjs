import { OpenTelemetry } from "@ai-sdk/otel";
import { OTLPTraceExporter } from "@opentelemetry/exporter-trace-otlp-proto";
import { BatchSpanProcessor, NodeTracerProvider } from "@opentelemetry/sdk-trace-node";
import { generateText, registerTelemetry } from "ai";

// Await provider.shutdown() before a short-lived process exits, or its last spans are lost.
export const provider = new NodeTracerProvider({ spanProcessors: [new BatchSpanProcessor(new OTLPTraceExporter())] });
provider.register();
registerTelemetry(new OpenTelemetry({ runtimeContext: true }));

// Spread these options into generateText, streamText or a ToolLoopAgent.
export function buildTelemetryOptions(conversationId) {
  return { runtimeContext: { conversationId }, telemetry: { includeRuntimeContext: { conversationId: true } } };
}

export function answerQuestion(conversationId, messages, request) {
  return generateText({ ...request, messages, ...buildTelemetryOptions(conversationId) });
}
