import { writeFileSync } from "node:fs";
import { json } from "node:stream/consumers";

import { createOpenAI } from "@ai-sdk/openai";
import { trace } from "@opentelemetry/api";
import { generateText, Output, stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

import { answerQuestion, buildTelemetryOptions, provider } from "./trace_vercel_ai.mjs";

const job = await json(process.stdin);
const findSlots = tool({
  description: "Return the first open tour time of a unit.",
  inputSchema: z.object({ unit: z.string() }),
  execute: async () => job.open_slot,
});

function buildRequest(scenario, promptName, options) {
  const model = createOpenAI({ baseURL: scenario.modelUrl, apiKey: "scripted-key" })("gpt-4o");
  return { model, instructions: job.prompts[promptName], stopWhen: stepCountIs(5), ...options };
}

async function askQuestions(scenario, options = { tools: { find_slots: findSlots } }) {
  const messages = [];
  const replies = [];
  for (const question of scenario.questions) {
    messages.push({ role: "user", content: question });
    const result = await answerQuestion(scenario.conversationId, messages, buildRequest(scenario, "leasing", options));
    messages.push(...result.responseMessages);
    replies.push(result.output);
  }
  return replies;
}

async function runStreaming(scenario) {
  const result = streamText({
    ...buildRequest(scenario, "leasing", { tools: { find_slots: findSlots }, prompt: scenario.questions[0] }),
    ...buildTelemetryOptions(scenario.conversationId),
  });
  await result.consumeStream();
  return [await result.text];
}

function runSubAgent(scenario) {
  const billing = tool({
    description: "Ask billing.",
    inputSchema: z.object({ question: z.string() }),
    execute: async ({ question }) => (await generateText(buildRequest(scenario, "billing", { prompt: question }))).text,
  });
  return askQuestions(scenario, { tools: { billing } });
}

function runSideCall(scenario) {
  return trace.getTracer("web").startActiveSpan("POST /chat", async (span) => {
    const [reply] = await askQuestions(scenario);
    await generateText(buildRequest(scenario, "title", { prompt: `User: ${scenario.questions[0]}\nAgent: ${reply}` }));
    span.end();
    return [reply];
  });
}

function runStructuredOutput(scenario) {
  const schema = z.object({ item: z.string(), dollars: z.number() });
  return askQuestions(scenario, { output: Output.object({ schema }) });
}

async function runContentOff(scenario) {
  const { runtimeContext, telemetry } = buildTelemetryOptions(scenario.conversationId);
  const result = await generateText({
    ...buildRequest(scenario, "leasing", { tools: { find_slots: findSlots }, prompt: scenario.questions[0] }),
    runtimeContext,
    telemetry: { ...telemetry, recordInputs: false, recordOutputs: false },
  });
  return [result.text];
}

const runners = {
  streaming: runStreaming,
  sub_agent: runSubAgent,
  side_call: runSideCall,
  structured_output: runStructuredOutput,
  content_off: runContentOff,
};
const outcomes = {};
for (const [name, questions] of Object.entries(job.questions)) {
  const scenario = { conversationId: name, modelUrl: `${job.model_url}/${name}`, questions };
  try {
    outcomes[name] = { replies: await (runners[name] ?? askQuestions)(scenario) };
  } catch (error) {
    outcomes[name] = { error: error.stack };
  }
}
await provider.shutdown();
writeFileSync(job.output_path, JSON.stringify(outcomes));
